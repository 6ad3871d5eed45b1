add_executable(large_family ${PROJECT_SOURCE_DIR}/tests/fixtures/sharing.cc)
