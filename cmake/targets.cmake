# Compiler settings, the layout of the build folder, and the kinds of target that the project has.

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Libraries, relative to the prefix")
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mpopcnt)  # Bitmaps are counted often, and every CPU since 2008 has it.
endif()
if(COWHERD_SANITIZE)
  add_compile_options(-fsanitize=${COWHERD_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COWHERD_SANITIZE})
endif()

# The build folder is laid out like an installation, so the command finds its libraries in both.
set(COWHERD_BIN_DIR ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(COWHERD_LIB_DIR ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

# Adds each folder that matches a pattern and has a CMakeLists.txt.
function(cowherd_add_subdirectories)
  foreach(pattern IN LISTS ARGN)
    file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${pattern}/CMakeLists.txt)
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH folder)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# Marks code that loads into other people's processes: it exports only its interface and needs
# nothing from libstdc++ at run time.
function(cowherd_guest_code target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
  # Clang's -g1 leaves out the namespaces by which reports know an inlined frame for one of ours.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fdebug-info-for-profiling>)
endfunction()

# cowherd_guest_library(TARGET FOLDER SOURCE...): a shared library of guest code, built in FOLDER
# below lib/ ("." for lib/ itself). The caller installs it.
function(cowherd_guest_library target folder)
  add_library(${target} SHARED ${ARGN})
  cowherd_guest_code(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${COWHERD_LIB_DIR}/${folder})
  target_link_options(${target} PRIVATE LINKER:--as-needed,--gc-sections,-z,now)
endfunction()
