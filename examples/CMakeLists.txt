add_executable(shared_heap shared_heap.c)
target_link_libraries(shared_heap PRIVATE cowherd::gc)
if(COWHERD_TESTS AND NOT COWHERD_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME Examples.SharedHeap COMMAND shared_heap)
  set_tests_properties(Examples.SharedHeap PROPERTIES
    PASS_REGULAR_EXPRESSION "full collection: +[0-9.]+ MB private, 0\\.[0-9]+%")
endif()

if(COWHERD_PROFILER AND (COWHERD_TESTS OR COWHERD_BENCHMARKS))
  cowherd_add_subdirectories(*)
endif()
