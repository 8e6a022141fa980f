// The part of CUDA's driver API that the module uses.
#pragma once

#include <cuda.h>

#include "backends/gpu/cuda/api.h"

namespace stretto::gpu::cuda {

/// That of the headers. Libraries of another major version have other names and layouts.
inline constexpr int kCudaMajor = CUDA_VERSION / 1000;

struct DriverApi final : Api {
  using Api::Api;
  Error failure(int status, std::string_view function) const override;

  STRETTO_ENTRY(init, cuInit);
  STRETTO_ENTRY(version, cuDriverGetVersion);
  STRETTO_ENTRY(error_name, cuGetErrorName);
  STRETTO_ENTRY(error_string, cuGetErrorString);

  STRETTO_ENTRY(device_count, cuDeviceGetCount);
  STRETTO_ENTRY(device, cuDeviceGet);
  STRETTO_ENTRY(device_name, cuDeviceGetName);
  STRETTO_ENTRY(device_attribute, cuDeviceGetAttribute);
  STRETTO_ENTRY(device_memory, cuDeviceTotalMem);

  STRETTO_ENTRY(retain_context, cuDevicePrimaryCtxRetain);
  STRETTO_ENTRY(release_context, cuDevicePrimaryCtxRelease);
  STRETTO_ENTRY(push_context, cuCtxPushCurrent);
  STRETTO_ENTRY(pop_context, cuCtxPopCurrent);

  STRETTO_ENTRY(allocate, cuMemAlloc);
  STRETTO_ENTRY(free, cuMemFree);
  STRETTO_ENTRY(allocate_pinned, cuMemHostAlloc);
  STRETTO_ENTRY(free_pinned, cuMemFreeHost);
  STRETTO_ENTRY(pointer_attributes, cuPointerGetAttributes);
  STRETTO_ENTRY(upload, cuMemcpyHtoDAsync);
  STRETTO_ENTRY(download, cuMemcpyDtoHAsync);
  STRETTO_ENTRY(copy, cuMemcpyDtoDAsync);

  STRETTO_ENTRY(create_stream, cuStreamCreate);
  STRETTO_ENTRY(destroy_stream, cuStreamDestroy);
  STRETTO_ENTRY(stream_context, cuStreamGetCtx);
  STRETTO_ENTRY(synchronize, cuStreamSynchronize);

  STRETTO_ENTRY(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  STRETTO_ENTRY(is_capturing, cuStreamIsCapturing);
  STRETTO_ENTRY(begin_capture, cuStreamBeginCapture);
  STRETTO_ENTRY(end_capture, cuStreamEndCapture);
  STRETTO_ENTRY(destroy_graph, cuGraphDestroy);
  STRETTO_ENTRY(instantiate, cuGraphInstantiateWithFlags);
  STRETTO_ENTRY(destroy_executable, cuGraphExecDestroy);
  STRETTO_ENTRY(launch_graph, cuGraphLaunch);

  STRETTO_ENTRY(load_module, cuModuleLoadData);
  STRETTO_ENTRY(unload_module, cuModuleUnload);
  STRETTO_ENTRY(function, cuModuleGetFunction);
  STRETTO_ENTRY(launch, cuLaunchKernel);
};

/// Loads the driver on first use.
const DriverApi& driver();

/// Initialises the driver, and counts its devices. Throws where it is missing or too old, or has none.
int start_driver();

/// Whether this process is a fork of one that had started the driver. It must then make no call at all.
bool is_forked();
void refuse_if_forked();

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace stretto::gpu::cuda
