// Gives OpenCL's buffers addresses, so that plans can add offsets to them as they do on any other device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "backends/gpu/opencl/calls.h"

namespace stretto::opencl {

/// Safe to use from many threads.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  struct Place {
    cl_mem buffer = nullptr;
    cl_long offset = 0;
  };

  explicit Memory(cl_device_id device);

  cl_context context() const { return context_.get(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  /// Null gives no buffer. Throws unless `bytes` from the address lie in one buffer.
  Place find(const void* address, int64_t bytes = 0) const;

 private:
  struct Buffer {
    BufferHandle handle;
    int64_t bytes;
  };

  ContextHandle context_;
  int64_t largest_;
  mutable std::mutex mutex_;
  std::map<uintptr_t, Buffer> buffers_;
  uintptr_t next_ = uintptr_t{1} << 55;  ///< Far above any of the host's addresses. None is used twice.
};

}  // namespace stretto::opencl
