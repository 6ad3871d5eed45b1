if(NOT TARGET cowherd_record)
  return()
endif()
cowherd_test(analysis_test SOURCES analysis_test.cc LIBRARIES cowherd_analyse cowherd_record)

if(NOT TARGET cowherd-preload)
  return()
endif()
add_library(cowherd_profiled STATIC profiled.cc)
target_link_libraries(cowherd_profiled PUBLIC cowherd_test_support cowherd_capture)
target_compile_options(cowherd_profiled PRIVATE -Og)
target_compile_definitions(cowherd_profiled
  PRIVATE COWHERD_BUILD_DIR="${PROJECT_BINARY_DIR}" COWHERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  PUBLIC COWHERD_SYSTEM_LIBRARIES="/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")

cowherd_test(run_test SOURCES command_test.cc sharing_test.cc LIBRARIES cowherd_profiled)
add_dependencies(run_test cowherd cowherd-malloc fixtures)
