// An in-order command queue, as a stream.
#pragma once

#include "backends/gpu/opencl/memory.h"
#include "runtime/device.h"

namespace stretto::opencl {

class Queue final : public Stream {
 public:
  Queue(std::shared_ptr<Memory> memory, cl_device_id device);

  cl_command_queue handle() const { return queue_.get(); }
  const Memory& memory() const { return *memory_; }

  void begin(CallersStream callers) override;
  void end() noexcept override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void synchronize() override;
  /// Command buffers are an extension that few drivers have.
  std::unique_ptr<Recording> record(const std::function<void()>& /*work*/) override { return nullptr; }

 private:
  std::shared_ptr<Memory> memory_;
  QueueHandle queue_;
};

}  // namespace stretto::opencl
