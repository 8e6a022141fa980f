file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cc)
add_library(stretto_gpu STATIC ${sources})
target_link_libraries(stretto_gpu PUBLIC stretto_runtime)
target_compile_definitions(stretto_gpu PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")

add_subdirectory(cuda)
add_subdirectory(opencl)
