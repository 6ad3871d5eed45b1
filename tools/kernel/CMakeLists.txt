add_library(cowherd_kernel STATIC census.cc processes.cc smaps.cc)
target_link_libraries(cowherd_kernel PUBLIC cowherd_support PRIVATE Threads::Threads)
