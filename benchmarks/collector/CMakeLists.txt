find_package(benchmark REQUIRED)
add_executable(collector_benchmark main.cc memory_figures.cc)
target_link_libraries(collector_benchmark PRIVATE cowherd::gc benchmark::benchmark gc Threads::Threads)
