# The module needs only NVIDIA's headers to build. It opens their libraries at run time.

option(STRETTO_BUILD_CUDA "Build the cuda back end, if the CUDA toolkit's headers are found" ON)
if(NOT STRETTO_BUILD_CUDA)
  return()
endif()

set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda)
find_path(STRETTO_CUDA_INCLUDE_DIR cublasLt.h HINTS ${toolkits} PATH_SUFFIXES include)
find_path(STRETTO_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDNN_ROOT} ${toolkits} PATH_SUFFIXES include)

# Sets `result` to the number that a header defines `macro` as, or to 0.
function(stretto_read_macro header macro result)
  set(${result} 0 PARENT_SCOPE)
  if(EXISTS ${header})
    file(STRINGS ${header} line REGEX "^#define ${macro} +[0-9]+")
    string(REGEX MATCH "[0-9]+" number "${line}")
    set(${result} ${number} PARENT_SCOPE)
  endif()
endfunction()

stretto_read_macro(${STRETTO_CUDA_INCLUDE_DIR}/cuda.h CUDA_VERSION cuda_version)
if(NOT cuda_version GREATER_EQUAL 12000 OR NOT EXISTS ${STRETTO_CUDA_INCLUDE_DIR}/nvrtc.h)
  message(STATUS "The cuda back end is not built: it needs the headers of CUDA 12 or later, with NVRTC and cuBLAS")
  return()
endif()

set(STRETTO_CUDA_VERSION ${cuda_version} CACHE INTERNAL "")
add_library(stretto_nvidia_headers INTERFACE)
target_include_directories(stretto_nvidia_headers SYSTEM INTERFACE ${STRETTO_CUDA_INCLUDE_DIR})

stretto_read_macro(${STRETTO_CUDNN_INCLUDE_DIR}/cudnn_version.h CUDNN_MAJOR cudnn_major)
stretto_read_macro(${STRETTO_CUDNN_INCLUDE_DIR}/cudnn_version.h CUDNN_MINOR cudnn_minor)
if("${cudnn_major}.${cudnn_minor}" VERSION_GREATER_EQUAL 9.8)
  target_include_directories(stretto_nvidia_headers SYSTEM INTERFACE ${STRETTO_CUDNN_INCLUDE_DIR})
  target_compile_definitions(stretto_nvidia_headers INTERFACE STRETTO_HAVE_CUDNN)
  set(STRETTO_HAVE_CUDNN ON CACHE INTERNAL "")
else()
  message(STATUS "The cuda back end is built without cuDNN: it needs the headers of cuDNN 9.8 or later")
  file(GLOB cudnn_sources cudnn/*.cc)
  set_source_files_properties(${cudnn_sources} PROPERTIES HEADER_FILE_ONLY ON)
  set(STRETTO_HAVE_CUDNN OFF CACHE INTERNAL "")
endif()

stretto_gpu_module(cuda stretto_nvidia_headers)
