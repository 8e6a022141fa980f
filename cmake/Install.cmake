# What `cmake --install` puts in place: the libraries, their headers, their CMake and pkg-config files, and
# the command.

install(TARGETS stretto EXPORT Stretto INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS paddle_inference_c EXPORT Stretto INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/paddle)
install(DIRECTORY include/stretto include/paddle TYPE INCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(StrettoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Stretto NAMESPACE Stretto:: FILE StrettoConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Stretto)
install(FILES ${PROJECT_BINARY_DIR}/StrettoConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Stretto)

# Paths are relative to the file that holds them, so that `--prefix` works and the installed tree can be moved.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/stretto.pc.in stretto.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/stretto.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET stretto_cli)
  set_target_properties(stretto_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_programs})
  install(TARGETS stretto_cli)
endif()
