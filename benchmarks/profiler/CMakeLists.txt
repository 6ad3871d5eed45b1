add_executable(large_family ${PROJECT_SOURCE_DIR}/tests/fixtures/sharing.cc)
add_executable(many_children ${PROJECT_SOURCE_DIR}/tests/fixtures/lives.cc)
target_link_libraries(many_children PRIVATE Threads::Threads)
