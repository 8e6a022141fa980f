#include "backends/gpu/cuda/driver_api.h"

#include <atomic>
#include <mutex>

#include "base/system.h"

namespace stretto::gpu::cuda {
namespace {

constexpr std::string_view kForkAdvice = "start such processes afresh, as Python's \"spawn\" method does";

std::atomic<bool> forked = false;

Error no_device() {
  return unsupported("the NVIDIA driver finds no GPU; see what nvidia-smi and CUDA_VISIBLE_DEVICES say");
}

ErrorKind kind_of(CUresult status) {
  switch (status) {
    case CUDA_ERROR_OUT_OF_MEMORY: return ErrorKind::kLimit;
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return ErrorKind::kUnsupported;
    default: return ErrorKind::kInternal;
  }
}

void initialise(const DriverApi& api) {
  switch (const CUresult status = api.init.unchecked(0)) {
    case CUDA_SUCCESS: return;
    case CUDA_ERROR_NO_DEVICE: throw no_device();
    case CUDA_ERROR_STUB_LIBRARY: throw api.unsuitable("is only the toolkit's stub");
    case CUDA_ERROR_NOT_INITIALIZED:
      throw unsupported("the NVIDIA driver does not start, as happens in a fork of a process that has used it; {}",
                        kForkAdvice);
    default: throw unsupported("the NVIDIA driver does not start: {}", api.failure(status, "cuInit").what());
  }
}

}  // namespace

Error DriverApi::failure(int status, std::string_view function_name) const {
  const auto result = static_cast<CUresult>(status);
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (error_name.unchecked(result, &name) != CUDA_SUCCESS || error_string.unchecked(result, &meaning) != CUDA_SUCCESS) {
    return {kind_of(result), fmt::format("{} failed with CUDA's error {}", function_name, status)};
  }
  return {kind_of(result), fmt::format("{} failed: {} ({})", function_name, meaning, name)};
}

const DriverApi& driver() {
  static const DriverApi kApi({.title = "the NVIDIA driver",
                               .soname = "libcuda.so.1",
                               .advice = fmt::format("install one that supports CUDA {}", kCudaMajor)});
  return kApi;
}

int start_driver() {
  refuse_if_forked();
  const DriverApi& api = driver();
  initialise(api);
  static std::once_flag watching;
  std::call_once(watching, on_fork_in_child, [] { forked = true; });

  int version = 0;
  api.version(&version);
  if (version / 1000 < kCudaMajor) {
    throw api.unsuitable(fmt::format("is too old: it supports CUDA {}.{}", version / 1000, version % 1000 / 10));
  }
  int count = 0;
  api.device_count(&count);
  if (count == 0) throw no_device();
  return count;
}

bool is_forked() { return forked; }

void refuse_if_forked() {
  if (forked) throw unsupported("CUDA cannot be used in a fork of a process that has used it; {}", kForkAdvice);
}

}  // namespace stretto::gpu::cuda
