// Checked calls into OpenCL, and ownership of its objects.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace stretto::opencl {

/// Throws unless the call succeeded. Exhausted memory is a limit error.
void check(cl_int status, std::string_view call);

/// OpenCL's threads do not survive a fork, so a child that used it would wait for ever. Throws in such a child.
void check_process();
bool is_forked_child();

template <auto Release>
struct Releaser {
  template <typename Handle>
  void operator()(Handle handle) const {
    if (!is_forked_child()) Release(handle);  // Nothing can be done about a failure here.
  }
};

using ContextHandle = std::unique_ptr<std::remove_pointer_t<cl_context>, Releaser<clReleaseContext>>;
using QueueHandle = std::unique_ptr<std::remove_pointer_t<cl_command_queue>, Releaser<clReleaseCommandQueue>>;
using BufferHandle = std::unique_ptr<std::remove_pointer_t<cl_mem>, Releaser<clReleaseMemObject>>;
using ProgramHandle = std::unique_ptr<std::remove_pointer_t<cl_program>, Releaser<clReleaseProgram>>;
using KernelHandle = std::unique_ptr<std::remove_pointer_t<cl_kernel>, Releaser<clReleaseKernel>>;

/// Calls a function that makes an object, and reports through its last argument.
template <typename Handle, typename Function, typename... Arguments>
Handle create(std::string_view call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle handle(function(arguments..., &status));
  check(status, call);
  return handle;
}

template <typename T>
T device_info(cl_device_id device, cl_device_info what) {
  T value{};
  check(clGetDeviceInfo(device, what, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

std::string device_text(cl_device_id device, cl_device_info what);
std::string build_log(cl_program program, cl_device_id device);

}  // namespace stretto::opencl
