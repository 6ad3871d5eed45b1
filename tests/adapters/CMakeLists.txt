if(NOT TARGET cowherd-preload)
  return()
endif()

set(programs future_runtimes late_python stopped_threads typed_heap)
foreach(program IN LISTS programs)
  add_executable(${program} ${program}.c)
endforeach()
set_target_properties(future_runtimes PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(stopped_threads PRIVATE cowherd_boehm)
target_link_libraries(typed_heap PRIVATE cowherd::gc_static)

cowherd_test(adapters_test SOURCES adapters_test.cc
  LIBRARIES cowherd_analyse cowherd_profiled cowherd_render)
add_dependencies(adapters_test cowherd cowherd-preload ${programs})
