if(NOT COWHERD_PROFILER)
  return()
endif()

cowherd_test(tools_test SOURCES capture_test.cc compare_test.cc report_test.cc
             LIBRARIES cowherd_compare)

cowherd_test(command_test SOURCES command_test.cc consumers_test.cc LIBRARIES cowherd_compare)
add_dependencies(command_test cowherd)
