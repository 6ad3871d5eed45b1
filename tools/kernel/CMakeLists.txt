add_library(cowherd_kernel STATIC processes.cc smaps.cc)
target_link_libraries(cowherd_kernel PUBLIC cowherd_support)
