# Another project, in one language, which finds the collector installed or fetches it.
cmake_minimum_required(VERSION 3.21)
project(consumer ${LANGUAGE})
set(CMAKE_CXX_STANDARD 20)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(cowherd GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(cowherd)
else()
  find_package(cowherd 0.1 REQUIRED)
endif()

foreach(library gc gc_static)
  add_executable(with_${library} ${SOURCE})
  target_link_libraries(with_${library} PRIVATE cowherd::${library})
endforeach()
