// A device's primary context, which PyTorch and every other user of the CUDA runtime in the process share.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/gpu/cuda/driver_api.h"

namespace stretto::gpu::cuda {

/// Ten times the major version, plus the minor: 90 for Hopper.
int architecture_of(CUdevice device);

class Context : public std::enable_shared_from_this<Context> {
 public:
  explicit Context(int index);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int index() const { return index_; }
  /// "cuda:0".
  std::string name() const;
  CUdevice device() const { return device_; }
  CUcontext handle() const { return handle_; }

  /// Takes over something that was made in this context, and keeps the context alive for it.
  template <typename T, typename Release>
  std::shared_ptr<T> own(T* object, Release release) const {
    return {object, [self = shared_from_this(), release](T* owned) { self->release_with([&] { release(owned); }); }};
  }

 private:
  void release_with(const std::function<void()>& release) const noexcept;

  int index_;
  CUdevice device_ = 0;
  CUcontext handle_ = nullptr;
};

/// While it lives, the thread has this rule for what a stream's capture forbids.
class CaptureModeScope {
 public:
  explicit CaptureModeScope(CUstreamCaptureMode mode);
  ~CaptureModeScope();
  CaptureModeScope(const CaptureModeScope&) = delete;
  CaptureModeScope& operator=(const CaptureModeScope&) = delete;

 private:
  CUstreamCaptureMode other_;
};

/// While it lives, the context is the thread's current one, and the thread may allocate and wait although something is
/// being captured. By default, PyTorch's capture on any thread would make those calls fail, and be ruined by them.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  CaptureModeScope relaxed_{CU_STREAM_CAPTURE_MODE_RELAXED};
};

}  // namespace stretto::gpu::cuda
