# What other projects find the collector by, and the Debian package. All of it is relocatable.

include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cowherd)
install(EXPORT cowherd NAMESPACE cowherd:: FILE cowherd-config.cmake DESTINATION ${config_dir})
write_basic_package_version_file(cowherd-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cowherd-config-version.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT cowherd-gc.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@to_includes@

Name: cowherd-gc
Description: A garbage collector that keeps pages shared after fork()
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lcowherd-gc
]])
install(FILES ${PROJECT_BINARY_DIR}/cowherd-gc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The cowherd project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libjemalloc2)
  include(CPack)
endif()
