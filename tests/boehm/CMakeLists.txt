if(NOT TARGET cowherd_boehm)
  return()
endif()
# Built against the system's header and library, as any program that the drop-in has to serve is.
find_library(SYSTEM_LIBGC gc REQUIRED)
add_executable(libgc_client client/main.c client/objects.c client/roots.c client/threads.c client/weak.c)
target_link_libraries(libgc_client PRIVATE ${SYSTEM_LIBGC} Threads::Threads ${CMAKE_DL_LIBS})
add_library(libgc_plugin MODULE client/plugin.c)
target_compile_definitions(libgc_client PRIVATE _GNU_SOURCE PLUGIN="$<TARGET_FILE:libgc_plugin>")

add_library(libgc_demands SHARED client/demands.c)
target_link_libraries(libgc_demands PRIVATE ${SYSTEM_LIBGC})
add_executable(libgc_demanding client/demanding.c)
target_link_libraries(libgc_demanding PRIVATE libgc_demands ${SYSTEM_LIBGC})

find_package(nlohmann_json REQUIRED)
cowherd_test(boehm_test SOURCES boehm_test.cc LIBRARIES nlohmann_json::nlohmann_json)
add_dependencies(boehm_test cowherd cowherd_boehm libgc_client libgc_plugin libgc_demanding)
target_compile_definitions(boehm_test PRIVATE SYSTEM_LIBGC="${SYSTEM_LIBGC}")
