// Functions of the driver that the real cuDNN insists on finding, but does not call while it plans.

#define STRETTO_UNUSED(function) \
  extern "C" int function() { return 801; /* CUDA_ERROR_NOT_SUPPORTED */ }

// NOLINTBEGIN(readability-identifier-naming)
STRETTO_UNUSED(cuCtxGetCurrent)
STRETTO_UNUSED(cuCtxGetLimit)
STRETTO_UNUSED(cuCtxPopCurrent)
STRETTO_UNUSED(cuCtxPushCurrent)
STRETTO_UNUSED(cuKernelGetAttribute)
STRETTO_UNUSED(cuLaunchCooperativeKernel)
STRETTO_UNUSED(cuLaunchKernelEx)
STRETTO_UNUSED(cuLibraryLoadFromFile)
STRETTO_UNUSED(cuLinkAddData)
STRETTO_UNUSED(cuLinkComplete)
STRETTO_UNUSED(cuLinkCreate)
STRETTO_UNUSED(cuLinkDestroy)
STRETTO_UNUSED(cuOccupancyMaxPotentialClusterSize)
STRETTO_UNUSED(cuTensorMapEncodeIm2col)
STRETTO_UNUSED(cuTensorMapEncodeTiled)
// NOLINTEND(readability-identifier-naming)
