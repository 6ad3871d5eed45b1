if(TARGET cowherd-preload)
  cowherd_test(preload_test SOURCES hazards_test.cc LIBRARIES cowherd_profiled)
  add_dependencies(preload_test cowherd fixtures)
endif()
