# It interposes on the system's library, which a sanitized process could not load it in place of.
if(COWHERD_SANITIZE)
  return()
endif()

# The folder is private, so that this library never shadows the system's unasked.
cowherd_guest_library(cowherd_boehm cowherd/boehm
  allocation_api.cc finalizers.cc heap.cc heap_api.cc kinds.cc lifecycle.cc links.cc marking_api.cc
  sizing.cc stacks.cc static_roots.cc supply.cc thread_api.cc weak_api.cc world.cc
  $<TARGET_OBJECTS:cowherd_gc_core> $<TARGET_OBJECTS:cowherd_pages> $<TARGET_OBJECTS:cowherd_os>)
target_include_directories(cowherd_boehm PRIVATE ../include)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cowherd_boehm PRIVATE
  LINKER:--version-script=${exports},--no-undefined,-z,nodelete,-Bsymbolic-functions)
# Linked as C, so that a stray use of libstdc++ fails here. Nothing links against it, so it has
# no libgc.so.
set_target_properties(cowherd_boehm PROPERTIES
  OUTPUT_NAME gc SUFFIX .so.1 LINKER_LANGUAGE C LINK_DEPENDS ${exports})
install(TARGETS cowherd_boehm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/cowherd/boehm)
