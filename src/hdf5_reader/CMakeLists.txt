# The program that reads HDF5 files for the library. Without it, everything but Keras files still works.

find_package(HDF5 1.10 COMPONENTS C HL)
if(NOT HDF5_FOUND OR HDF5_IS_PARALLEL)
  message(STATUS "The serial HDF5 library is missing, so this build will not open Keras files")
  return()
endif()

add_executable(stretto_hdf5_reader main.cc listing.cc)
target_include_directories(stretto_hdf5_reader PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stretto_hdf5_reader PRIVATE hdf5::hdf5 hdf5::hdf5_hl)
set_target_properties(stretto_hdf5_reader PROPERTIES OUTPUT_NAME stretto-hdf5-reader INSTALL_RPATH_USE_LINK_PATH ON)
stretto_companion(stretto_hdf5_reader)
