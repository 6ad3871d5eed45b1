find_package(EXPAT REQUIRED)

foreach(program growing_arrays shrinking_arrays property_list)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE cowherd::gc)
endforeach()
target_sources(property_list PRIVATE music_library.cc)
target_link_libraries(property_list PRIVATE EXPAT::EXPAT)
