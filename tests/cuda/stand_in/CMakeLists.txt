# Shared libraries with the names of NVIDIA's. They lie in a folder that nothing searches, so only a test loads them.

# stretto_stand_in(NAME SONAME sources...)
function(stretto_stand_in name soname)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${soname} SUFFIX "" CXX_VISIBILITY_PRESET default)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PUBLIC stretto_nvidia_headers)
endfunction()

stretto_stand_in(stand_in_driver libcuda.so.1 driver.cc driver_unused.cc machine.cc cubin.cc)
stretto_stand_in(stand_in_empty libempty.so empty.cc)
set_target_properties(stand_in_empty PROPERTIES NO_SONAME ON)

stretto_stand_in(stand_in_cublaslt libcublasLt.so.${cuda_major} cublaslt.cc)
target_link_libraries(stand_in_cublaslt PRIVATE stand_in_driver stretto_base)
target_compile_definitions(stand_in_cublaslt PRIVATE STRETTO_REAL_LIBRARY="${STRETTO_CUBLASLT_LIBRARY}")

stretto_stand_in(stand_in_cudnn libcudnn.so.9 cudnn.cc cudnn_evaluation.cc)
target_link_libraries(stand_in_cudnn PRIVATE stand_in_driver stretto_base)
target_compile_definitions(stand_in_cudnn PRIVATE STRETTO_REAL_LIBRARY="${STRETTO_CUDNN_LIBRARY}")
