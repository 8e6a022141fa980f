// A CUDA stream, its copies through pinned memory, and its capture into a CUDA graph.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/cuda/memory.h"
#include "runtime/device.h"

struct cudnnContext;

namespace stretto::gpu::cuda {

class CudaStream final : public Stream {
 public:
  CudaStream(std::shared_ptr<const Context> context, std::shared_ptr<PinnedPool> pinned);

  /// Every stream that the module is handed is one that it made.
  static CudaStream& from(Stream& stream) { return static_cast<CudaStream&>(stream); }

  void begin(CallersStream callers) override;
  void end() noexcept override;

  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void synchronize() override;

  std::unique_ptr<Recording> record(const std::function<void()>& work) override;

  /// Where to queue the next piece of work.
  CUstream queue() {
    busy_ = true;
    return current_;
  }

  /// Null until cuDNN first runs here. A handle has streams of its own, which join in any capture, so none is shared.
  std::shared_ptr<cudnnContext>& cudnn_handle() { return cudnn_handle_; }

 private:
  struct Download {
    std::byte* to;
    std::span<const std::byte> staged;
  };

  void check_callers_stream(CUstream stream) const;
  /// Between one byte and `bytes` of pinned memory, which stay untouched until the stream has been waited for.
  std::span<std::byte> stage(int64_t bytes);
  void forget_copies() noexcept;
  std::shared_ptr<CUgraph_st> capture(const std::function<void()>& work);

  std::shared_ptr<const Context> context_;
  std::shared_ptr<PinnedPool> pinned_;
  std::shared_ptr<CUstream_st> own_;
  std::shared_ptr<cudnnContext> cudnn_handle_;

  std::optional<ContextScope> scope_;
  CUstream current_ = nullptr;
  bool busy_ = false;

  std::vector<PinnedPool::Block> blocks_;
  int64_t room_ = 0;  ///< At the end of the last block.
  std::vector<Download> downloads_;
};

}  // namespace stretto::gpu::cuda
