add_executable(cowherd
  command.cc
  compare.cc
  diff.cc
  doctor.cc
  main.cc
  ps.cc
  report.cc
  run.cc
)
target_link_libraries(cowherd PRIVATE
  CLI11::CLI11
  cowherd_compare
  cowherd_record
  cowherd_render
)
set_target_properties(cowherd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${COWHERD_BIN_DIR})
install(TARGETS cowherd)
install(FILES cowherd.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME cowherd)
