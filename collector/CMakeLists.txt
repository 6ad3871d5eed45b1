# The parts that do not depend on how threads are stopped or on the public interface.
add_library(cowherd_gc_core OBJECT
  collector.cc compactor.cc journal.cc last_error.cc marker.cc marker_team.cc marker_weak.cc
  policy.cc profiling.cc remembered.cc runs.cc settings.cc space.cc stats_file.cc sweep.cc
  types.cc verifier.cc watch.cc)
add_library(cowherd_gc_api OBJECT
  api.cc heap.cc heap_dump.cc lifecycle.cc mutator.cc roots.cc statistics.cc weak_objects.cc
  world.cc
  counted/api.cc counted/count.cc counted/cycles.cc counted/heap.cc counted/thread.cc)
# Work is stored a word at a time, and a load of both words at once would have to wait for that.
set_source_files_properties(marker.cc PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
foreach(objects cowherd_gc_core cowherd_gc_api)
  cowherd_guest_code(${objects})
  target_include_directories(${objects} PUBLIC include)
endforeach()

set(objects $<TARGET_OBJECTS:cowherd_gc_api> $<TARGET_OBJECTS:cowherd_gc_core>
            $<TARGET_OBJECTS:cowherd_pages> $<TARGET_OBJECTS:cowherd_os>)
cowherd_guest_library(cowherd_gc . ${objects})
# Threads that exit call back into the library, so it stays loaded.
target_link_options(cowherd_gc PRIVATE LINKER:-z,nodelete)
set_target_properties(cowherd_gc PROPERTIES EXPORT_NAME gc VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(cowherd_gc_static STATIC ${objects})
set_target_properties(cowherd_gc_static PROPERTIES
  EXPORT_NAME gc_static ARCHIVE_OUTPUT_DIRECTORY ${COWHERD_LIB_DIR})

foreach(library cowherd_gc cowherd_gc_static)
  # Linked as C, so that a stray use of libstdc++ fails here.
  set_target_properties(${library} PROPERTIES OUTPUT_NAME cowherd-gc LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
if(NOT COWHERD_SANITIZE)
  target_link_options(cowherd_gc PRIVATE LINKER:--no-undefined)
endif()
add_library(cowherd::gc ALIAS cowherd_gc)
add_library(cowherd::gc_static ALIAS cowherd_gc_static)

install(TARGETS cowherd_gc cowherd_gc_static EXPORT cowherd)
install(DIRECTORY include/cowherd TYPE INCLUDE)

if(COWHERD_PROFILER)
  cowherd_add_subdirectories(boehm)
endif()
