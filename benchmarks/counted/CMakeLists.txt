foreach(program pointers against_tracing)
  add_executable(counted_${program} ${program}.cc)
  target_link_libraries(counted_${program} PRIVATE cowherd::gc Threads::Threads)
endforeach()
