find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(cowherd_test_support STATIC support/subprocess.cc)
target_link_libraries(cowherd_test_support PUBLIC GTest::gmock GTest::gtest_main Threads::Threads)

# cowherd_test(NAME SOURCES ... LIBRARIES ...): a GoogleTest program; each test runs in its own
# process. Test code is compiled lightly optimized, since compiling it takes longer than running it.
function(cowherd_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE cowherd_test_support ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE -Og)
  target_compile_definitions(${name} PRIVATE
    COWHERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}" COWHERD_BUILD_DIR="${PROJECT_BINARY_DIR}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${name} ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

cowherd_add_subdirectories(*)
