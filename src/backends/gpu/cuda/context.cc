#include "backends/gpu/cuda/context.h"

#include <optional>

namespace stretto::gpu::cuda {

int architecture_of(CUdevice device) {
  int major = 0;
  int minor = 0;
  driver().device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return (10 * major) + minor;
}

Context::Context(int index) : index_(index) {
  driver().device(&device_, index);
  driver().retain_context(&handle_, device_);
}

Context::~Context() {
  if (!is_forked()) driver().release_context.unchecked(device_);
}

std::string Context::name() const { return fmt::format("cuda:{}", index_); }

void Context::release_with(const std::function<void()>& release) const noexcept {
  if (is_forked()) return;
  std::optional<ContextScope> scope;
  try {
    scope.emplace(*this);
  } catch (const Error&) {
    // Once an exiting process has shut the driver down, the libraries' own state may be gone too.
    int count = 0;
    if (driver().device_count.unchecked(&count) == CUDA_ERROR_DEINITIALIZED) return;
  }
  release();
}

CaptureModeScope::CaptureModeScope(CUstreamCaptureMode mode) : other_(mode) {
  refuse_if_forked();
  driver().exchange_capture_mode(&other_);
}

CaptureModeScope::~CaptureModeScope() { driver().exchange_capture_mode.unchecked(&other_); }

ContextScope::ContextScope(const Context& context) { driver().push_context(context.handle()); }

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  driver().pop_context.unchecked(&popped);
}

}  // namespace stretto::gpu::cuda
