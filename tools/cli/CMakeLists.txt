add_executable(cowherd
  command.cc
  diff.cc
  main.cc
  ps.cc
  report.cc
)
target_link_libraries(cowherd PRIVATE
  CLI11::CLI11
  cowherd_render
)
set_target_properties(cowherd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${COWHERD_BIN_DIR})
# Parsing options takes no time, and optimizing the parser takes a lot.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS cowherd)
