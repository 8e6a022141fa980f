add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(onednn)
add_subdirectory(gpu)

add_library(stretto_backends STATIC registry.cc)
target_link_libraries(stretto_backends PUBLIC stretto_runtime
                      PRIVATE stretto_cpu stretto_gpu stretto_onednn stretto_reference)
