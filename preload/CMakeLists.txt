# A sanitizer's runtime cannot be loaded into a program that was built without it.
if(COWHERD_SANITIZE)
  return()
endif()

cowherd_guest_library(cowherd-preload cowherd
  channel.cc
  greeting.cc
  imports.cc
  malloc_hooks.cc
  mapping_hooks.cc
  new_hooks.cc
  next.cc
  process_hooks.cc
  recorder.cc
  source_stack.cc
  startup.cc
  unwinder.cc
)
add_subdirectory(adapters)
target_link_libraries(cowherd-preload PRIVATE cowherd::os)
# Every frame needs unwind tables: exceptions and cancellations pass through the hooks. Optimizing
# the library as a whole spares each sample a few calls, and libunwind a few frames. Pairs of
# words that are stored singly and then loaded as a vector stall the processor.
target_compile_options(cowherd-preload PRIVATE
  -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-builtin-malloc -fno-builtin-calloc
  -fno-tree-slp-vectorize)
set_target_properties(cowherd-preload PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
install(TARGETS cowherd-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/cowherd)
