set(sources collecting_test.cc cpp_test.cc inspecting_test.cc limits_test.cc model.cc
            model_test.cc threads_test.cc weak_test.cc)
cowherd_test(collector_test SOURCES ${sources} LIBRARIES cowherd::gc)
target_compile_options(collector_test PRIVATE -Wno-missing-field-initializers)
if(CMAKE_CROSSCOMPILING)
  target_compile_definitions(collector_test PRIVATE COWHERD_EMULATED)
endif()

# A sanitizer has a malloc of its own, and its shadow memory would count as the heap's.
if(COWHERD_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

cowherd_test(collector_sharing_test SOURCES sharing_test.cc LIBRARIES cowherd::gc cowherd_os)
target_compile_options(collector_sharing_test PRIVATE -Wno-missing-field-initializers)
add_library(late_plugin MODULE late_host.c)
target_compile_definitions(late_plugin PRIVATE PLUGIN)
target_link_libraries(late_plugin PRIVATE cowherd::gc)
add_executable(late_host late_host.c)
set_target_properties(late_host PROPERTIES BUILD_RPATH $ORIGIN)
target_link_options(late_host PRIVATE LINKER:--disable-new-dtags)
add_dependencies(collector_sharing_test late_host late_plugin)

add_executable(misuse misuse.cc)
target_link_libraries(misuse PRIVATE cowherd::gc)
set(number 0)
foreach(error "has no barrier" "needs .using References" "incomplete type|undefined template"
              "aligned to 16 bytes" "cannot (convert|initialize)" "deleted" "an Array holds"
              "virtual or private base")
  math(EXPR number "${number} + 1")
  add_test(NAME Cpp.MisuseFailsToCompile/${number} COMMAND ${CMAKE_CXX_COMPILER} -std=c++20
    -fsyntax-only -DMISUSE=${number} -I${PROJECT_SOURCE_DIR}/collector/include
    ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cc)
  set_tests_properties(Cpp.MisuseFailsToCompile/${number} PROPERTIES
    PASS_REGULAR_EXPRESSION "error: [^\n]*(${error})" LABELS collector_test)
endforeach()
