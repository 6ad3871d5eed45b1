cmake_minimum_required(VERSION 3.21)
project(cowherd VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Allocator, collector and profiler for memory that survives fork()")

# A project that embeds the collector gets the collector alone, which needs nothing but libc.
option(COWHERD_PROFILER "Build the cowherd command and the libraries that it preloads" ${PROJECT_IS_TOP_LEVEL})
option(COWHERD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(COWHERD_BENCHMARKS "Build the benchmarks" OFF)
set(COWHERD_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

include(cmake/targets.cmake)

add_subdirectory(allocator)
add_subdirectory(collector)
if(COWHERD_PROFILER)
  add_subdirectory(preload)
  add_subdirectory(tools)
endif()
if(COWHERD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
endif()
if(COWHERD_BENCHMARKS)
  cowherd_add_subdirectories(benchmarks/*)
endif()
include(cmake/package.cmake)
