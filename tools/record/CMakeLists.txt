add_library(cowherd_record STATIC
  checkup.cc
  family.cc
  fault_sampler.cc
  gc_choice.cc
  launch.cc
  libraries.cc
  observer.cc
  process_reader.cc
  record.cc
  signal_relay.cc
  survey.cc
  switchboard.cc
)
target_link_libraries(cowherd_record PUBLIC cowherd_support PRIVATE cowherd_analyse Threads::Threads)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE libraries_from_program)
set_source_files_properties(libraries.cc PROPERTIES
  COMPILE_DEFINITIONS COWHERD_LIBRARIES="${libraries_from_program}")
if(TARGET cowherd-preload)
  add_dependencies(cowherd_record cowherd-preload)
endif()
if(TARGET cowherd_boehm)
  add_dependencies(cowherd_record cowherd_boehm)
endif()
