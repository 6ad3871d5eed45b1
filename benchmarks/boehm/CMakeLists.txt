find_library(SYSTEM_LIBGC gc REQUIRED)
add_executable(libgc_patterns patterns.c)
target_link_libraries(libgc_patterns PRIVATE ${SYSTEM_LIBGC} Threads::Threads)
