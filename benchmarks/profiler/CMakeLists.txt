add_executable(large_family ${PROJECT_SOURCE_DIR}/tests/fixtures/sharing.cc)
add_executable(lives ${PROJECT_SOURCE_DIR}/tests/fixtures/lives.cc)
target_link_libraries(lives PRIVATE Threads::Threads)
