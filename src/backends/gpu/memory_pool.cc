#include "backends/gpu/memory_pool.h"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

#include "base/error.h"

namespace stretto::gpu {
namespace {

// Bounds the search for a block.
constexpr size_t kMaxIdleBlocks = 256;

/// Sixteen sizes to each doubling, so that at most a sixteenth is wasted.
int64_t size_class(int64_t bytes) {
  const int64_t step = std::max<int64_t>(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 16, 256);
  return checked_mul(ceil_div(bytes, step), step);
}

class MemoryPool final : public Device, public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(std::shared_ptr<Device> device, int64_t idle_limit)
      : device_(std::move(device)), idle_limit_(idle_limit) {}

  std::string name() const override { return device_->name(); }
  std::unique_ptr<Stream> make_stream() override { return device_->make_stream(); }
  void check_address(const void* address, int64_t bytes) const override { device_->check_address(address, bytes); }

  std::shared_ptr<std::byte> allocate(int64_t bytes) override {
    auto lease = std::make_shared<Lease>(shared_from_this());
    take(size_class(bytes), lease->block);
    std::byte* address = lease->block.front().memory.get();
    return {std::move(lease), address};
  }

 private:
  struct Block {
    int64_t bytes;
    std::shared_ptr<std::byte> memory;
  };
  /// Blocks move by splicing, so that giving one back cannot fail.
  using Blocks = std::list<Block>;

  struct Lease {
    explicit Lease(std::shared_ptr<MemoryPool> owner) : pool(std::move(owner)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { pool->give_back(block); }

    std::shared_ptr<MemoryPool> pool;
    Blocks block;
  };

  void take(int64_t bytes, Blocks& into) {
    const std::lock_guard lock(mutex_);
    if (const auto idle = std::ranges::find(idle_, bytes, &Block::bytes); idle != idle_.end()) {
      idle_bytes_ -= bytes;
      return into.splice(into.end(), idle_, idle);
    }
    try {
      into.push_back({bytes, device_->allocate(bytes)});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kLimit || idle_.empty()) throw;
      idle_.clear();
      idle_bytes_ = 0;
      into.push_back({bytes, device_->allocate(bytes)});
    }
  }

  void give_back(Blocks& block) noexcept {
    if (block.empty() || block.front().bytes > idle_limit_) return;
    const std::lock_guard lock(mutex_);
    idle_bytes_ += block.front().bytes;
    idle_.splice(idle_.begin(), block);
    for (; idle_bytes_ > idle_limit_ || idle_.size() > kMaxIdleBlocks; idle_.pop_back())
      idle_bytes_ -= idle_.back().bytes;
  }

  std::shared_ptr<Device> device_;
  int64_t idle_limit_;
  std::mutex mutex_;
  Blocks idle_;  ///< The latest first, so that a repeated run meets the addresses that it has recorded.
  int64_t idle_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Device> with_memory_pool(std::shared_ptr<Device> device, int64_t idle_limit) {
  return std::make_shared<MemoryPool>(std::move(device), idle_limit);
}

}  // namespace stretto::gpu
