add_executable(counted_bench pointers.cc)
target_link_libraries(counted_bench PRIVATE cowherd::gc Threads::Threads)
