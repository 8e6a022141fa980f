# These tests need no GPU, but they do need the libraries that go with the headers.
if(TARGET stretto_cuda)
  add_subdirectory(nvrtc)
endif()
if(NOT TARGET stretto_cuda OR NOT STRETTO_HAVE_CUDNN)
  return()
endif()
math(EXPR cuda_major "${STRETTO_CUDA_VERSION} / 1000")
find_library(STRETTO_CUBLASLT_LIBRARY libcublasLt.so.${cuda_major} HINTS ${STRETTO_CUDA_INCLUDE_DIR}/..
             PATH_SUFFIXES lib64 lib)
find_library(STRETTO_CUDNN_LIBRARY libcudnn_graph.so.9 HINTS ${STRETTO_CUDNN_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
if(NOT STRETTO_CUBLASLT_LIBRARY OR NOT STRETTO_CUDNN_LIBRARY)
  message(STATUS "The cuda back end is not tested: cuBLASLt or cuDNN is missing")
  return()
endif()

add_subdirectory(stand_in)

stretto_test(cuda stretto_cuda stretto_backends stretto_gpu stand_in_driver)
target_sources(cuda_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/backends/random.cc)
target_compile_definitions(cuda_test PRIVATE STRETTO_STAND_IN_CUBLASLT="$<TARGET_FILE:stand_in_cublaslt>"
                                             STRETTO_STAND_IN_CUDNN="$<TARGET_FILE:stand_in_cudnn>"
                                             STRETTO_EMPTY_LIBRARY="$<TARGET_FILE:stand_in_empty>")
add_dependencies(cuda_test stretto_cuda_module stand_in_cublaslt stand_in_cudnn stand_in_empty)
