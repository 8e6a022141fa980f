// A device's memory, and the pinned host memory through which copies to and from it travel.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/gpu/cuda/context.h"

namespace stretto::gpu::cuda {

/// As Device's `allocate` and `check_address`.
std::shared_ptr<std::byte> allocate_memory(const Context& context, int64_t bytes);
void check_memory(const Context& context, const void* address, int64_t bytes);

/// Blocks of pinned memory, which a device's streams borrow: pinning one takes longer than several copies through it.
/// Safe to use from many threads.
class PinnedPool {
 public:
  using Block = std::shared_ptr<std::byte>;

  /// Small enough that the device copies one block while the host fills the next, for most of a large input.
  static constexpr int64_t kBlockBytes = 1 << 20;

  explicit PinnedPool(std::shared_ptr<const Context> context);

  Block take();
  /// Empties `blocks`, which no queued copy may still use.
  void give_back(std::vector<Block>& blocks) noexcept;

 private:
  std::shared_ptr<const Context> context_;
  std::mutex mutex_;
  std::vector<Block> idle_;
};

}  // namespace stretto::gpu::cuda
