# A sanitizer brings a malloc of its own.
if(COWHERD_SANITIZE)
  return()
endif()

# The tests link these objects directly, to reach behind the interface.
add_library(cowherd_malloc_objects OBJECT
  arena.cc
  blocks.cc
  heap.cc
  interface.cc
  mapped_blocks.cc
  operators.cc
  statistics.cc
  thread_cache.cc
)
cowherd_guest_code(cowherd_malloc_objects)
# The compiler must neither turn malloc and memset into a call of calloc, nor inline an operator
# that the program may replace. Exceptions from a new-handler pass through these frames.
target_compile_options(cowherd_malloc_objects PRIVATE
  -fno-builtin-malloc -fno-builtin-calloc -fsemantic-interposition -fasynchronous-unwind-tables
  -fsized-deallocation -fno-plt -falign-functions=64)

cowherd_guest_library(cowherd-malloc . $<TARGET_OBJECTS:cowherd_malloc_objects>)
target_link_libraries(cowherd-malloc PRIVATE cowherd_pages cowherd::os)
# initfirst: see install_fork_handlers.
target_link_options(cowherd-malloc PRIVATE LINKER:-z,initfirst,-z,nodelete)
install(TARGETS cowherd-malloc LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
