# examples/heap_growth is built only beside the profiler.
if(COWHERD_PROFILER AND NOT COWHERD_SANITIZE)
  cowherd_test(growth_test SOURCES growth_test.cc LIBRARIES cowherd::gc)
  add_dependencies(growth_test growing_arrays shrinking_arrays property_list)
endif()
