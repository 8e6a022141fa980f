option(STRETTO_BUILD_CPU "Build the cpu back end, which onednn needs too" ON)

add_subdirectory(reference)
add_subdirectory(gpu)

add_library(stretto_backends STATIC registry.cc)
target_link_libraries(stretto_backends PUBLIC stretto_runtime PRIVATE stretto_gpu stretto_reference)

if(STRETTO_BUILD_CPU)
  add_subdirectory(cpu)
  add_subdirectory(onednn)
  target_link_libraries(stretto_backends PRIVATE stretto_cpu stretto_onednn)
else()
  target_compile_definitions(stretto_backends PRIVATE STRETTO_WITHOUT_CPU)
endif()
