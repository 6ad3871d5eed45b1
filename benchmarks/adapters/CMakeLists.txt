add_executable(bare_collector bare.c)
target_link_libraries(bare_collector PRIVATE cowherd::gc)
