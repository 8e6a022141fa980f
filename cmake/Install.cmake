# What `cmake --install` puts in place: the libraries, their headers, their CMake package and the command.

install(TARGETS stretto EXPORT Stretto INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS paddle_inference_c EXPORT Stretto INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/paddle)
install(DIRECTORY include/stretto include/paddle TYPE INCLUDE)
install(EXPORT Stretto NAMESPACE Stretto:: FILE StrettoConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Stretto)

if(TARGET stretto_cli)
  set_target_properties(stretto_cli PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  install(TARGETS stretto_cli)
endif()
