find_package(PkgConfig REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET GLOBAL libdw libelf)

add_library(cowherd_symbols STATIC debug_info.cc modules.cc stack_walker.cc symbolizer.cc)
target_link_libraries(cowherd_symbols PUBLIC cowherd_kernel PRIVATE PkgConfig::libdw)
