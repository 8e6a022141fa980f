#include "backends/gpu/opencl/memory.h"

#include "base/error.h"
#include "base/ints.h"

namespace stretto::opencl {

Memory::Memory(cl_device_id device)
    : context_(create<ContextHandle>("clCreateContext", clCreateContext, nullptr, 1, &device, nullptr, nullptr)),
      largest_(static_cast<int64_t>(device_info<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE))) {}

std::shared_ptr<std::byte> Memory::allocate(int64_t bytes) {
  check_process();
  if (bytes > largest_) {
    throw over_limit("the OpenCL device is out of memory: {} bytes are needed at once, and it gives at most {}", bytes,
                     largest_);
  }
  Buffer buffer{create<BufferHandle>("clCreateBuffer", clCreateBuffer, context(), CL_MEM_READ_WRITE, bytes, nullptr),
                bytes};
  std::unique_lock lock(mutex_);
  const uintptr_t address = next_;
  next_ += round_up(bytes + 1, 4096);
  buffers_.emplace(address, std::move(buffer));
  lock.unlock();
  const auto release = [self = shared_from_this(), address](const std::byte*) {
    const std::lock_guard released(self->mutex_);
    self->buffers_.erase(address);
  };
  return {reinterpret_cast<std::byte*>(address), release};  // NOLINT(performance-no-int-to-ptr)
}

Memory::Place Memory::find(const void* address, int64_t bytes) const {
  if (address == nullptr && bytes == 0) return {};
  const auto at = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  if (const auto after = buffers_.upper_bound(at); after != buffers_.begin()) {
    const auto& [start, buffer] = *std::prev(after);
    if (at - start + bytes <= static_cast<uintptr_t>(buffer.bytes)) {
      return {buffer.handle.get(), static_cast<cl_long>(at - start)};
    }
  }
  throw bad_input("{} bytes at {:#x} do not lie in memory that Stretto has allocated on the OpenCL device", bytes, at);
}

}  // namespace stretto::opencl
