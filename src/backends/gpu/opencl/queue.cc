#include "backends/gpu/opencl/queue.h"

#include "base/error.h"

namespace stretto::opencl {

Queue::Queue(std::shared_ptr<Memory> memory, cl_device_id device) : memory_(std::move(memory)) {
  check_process();
  queue_ = create<QueueHandle>("clCreateCommandQueue", clCreateCommandQueue, memory_->context(), device, 0);
}

void Queue::begin(CallersStream callers) {
  check_process();
  if (callers) throw unsupported("opencl has a context of its own, and so cannot run on the caller's queue");
}

// Whatever makes this fail has been reported by the call that it first met.
void Queue::end() noexcept { clFinish(handle()); }

void Queue::upload(void* to, const void* from, int64_t bytes) {
  const auto [buffer, offset] = memory_->find(to, bytes);
  check(clEnqueueWriteBuffer(handle(), buffer, CL_FALSE, offset, bytes, from, 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void Queue::download(void* to, const void* from, int64_t bytes) {
  const auto [buffer, offset] = memory_->find(from, bytes);
  check(clEnqueueReadBuffer(handle(), buffer, CL_FALSE, offset, bytes, to, 0, nullptr, nullptr), "clEnqueueReadBuffer");
}

void Queue::copy(void* to, const void* from, int64_t bytes) {
  const Memory::Place source = memory_->find(from, bytes);
  const Memory::Place target = memory_->find(to, bytes);
  check(clEnqueueCopyBuffer(handle(), source.buffer, target.buffer, source.offset, target.offset, bytes, 0, nullptr,
                            nullptr),
        "clEnqueueCopyBuffer");
}

void Queue::synchronize() { check(clFinish(handle()), "clFinish"); }

}  // namespace stretto::opencl
