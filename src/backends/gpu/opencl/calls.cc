#include "backends/gpu/opencl/calls.h"

#include <atomic>

#include "base/error.h"
#include "base/system.h"

namespace stretto::opencl {
namespace {

std::atomic<bool> forked = false;

/// `query(size, value, size_needed)` is one of OpenCL's functions for information.
template <typename Query>
std::string read_text(std::string_view call, const Query& query) {
  size_t size = 0;
  check(query(0, nullptr, &size), call);
  std::string text(size + 1, '\0');
  check(query(size, text.data(), nullptr), call);
  text.resize(text.find('\0'));
  return text;
}

}  // namespace

void check(cl_int status, std::string_view call) {
  switch (status) {
    case CL_SUCCESS: return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
    case CL_OUT_OF_RESOURCES:
      throw over_limit("the OpenCL device is out of memory or resources ({} gave {})", call, status);
    case CL_OUT_OF_HOST_MEMORY: throw over_limit("OpenCL is out of host memory in {}", call);
    case CL_DEVICE_NOT_AVAILABLE: throw unsupported("the OpenCL device is not available");
    case CL_INVALID_WORK_GROUP_SIZE: throw unsupported("the OpenCL device cannot run groups of 256 threads");
    default: throw internal_error("{} failed with the OpenCL error {}", call, status);
  }
}

void check_process() {
  [[maybe_unused]] static const bool kWatching = (on_fork_in_child([] { forked = true; }), true);
  if (forked) {
    throw unsupported(
        "OpenCL cannot be used in a process forked from one that has used it; start the process afresh, "
        "as multiprocessing's \"spawn\" does");
  }
}

bool is_forked_child() { return forked; }

std::string device_text(cl_device_id device, cl_device_info what) {
  return read_text("clGetDeviceInfo", [&](size_t size, void* value, size_t* needed) {
    return clGetDeviceInfo(device, what, size, value, needed);
  });
}

std::string build_log(cl_program program, cl_device_id device) {
  return read_text("clGetProgramBuildInfo", [&](size_t size, void* value, size_t* needed) {
    return clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, value, needed);
  });
}

}  // namespace stretto::opencl
