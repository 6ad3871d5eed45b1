if(NOT TARGET cowherd-malloc)
  return()
endif()

# This program runs on the malloc, which is linked in so that its kernel can be replaced.
cowherd_test(malloc_test SOURCES fork_test.cc interface_test.cc memory_test.cc model_test.cc
  LIBRARIES cowherd_malloc_objects cowherd_pages cowherd::os rapidcheck ${CMAKE_DL_LIBS})
target_compile_options(malloc_test PRIVATE -fno-builtin)

if(NOT COWHERD_PROFILER)
  return()
endif()

add_library(malloc_early_handlers SHARED fixtures/early_handlers.c)
add_executable(malloc_first_call fixtures/first_call.c)
target_link_libraries(malloc_first_call PRIVATE malloc_early_handlers)
add_executable(malloc_own_operators fixtures/own_operators.cc)
foreach(fixture malloc_early_handlers malloc_first_call malloc_own_operators)
  target_compile_options(${fixture} PRIVATE -O0 -fno-builtin)
endforeach()
target_compile_options(malloc_own_operators PRIVATE -fsized-deallocation
  $<$<CXX_COMPILER_ID:GNU>:-Wno-sized-deallocation>)

cowherd_test(malloc_programs_test SOURCES programs_test.cc)
target_compile_definitions(malloc_programs_test PRIVATE
  MALLOC_LIBRARY="$<TARGET_FILE:cowherd-malloc>" COWHERD_COMMAND="$<TARGET_FILE:cowherd>"
  COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(malloc_programs_test
  cowherd cowherd-malloc cowherd-preload malloc_first_call malloc_own_operators)
