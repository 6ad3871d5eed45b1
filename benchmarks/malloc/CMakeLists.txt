foreach(name speed families)
  add_executable(malloc_${name} ${name}.cc)
  target_compile_options(malloc_${name} PRIVATE -fno-builtin)  # Every call reaches the allocator.
  target_link_libraries(malloc_${name} PRIVATE Threads::Threads)
endforeach()
