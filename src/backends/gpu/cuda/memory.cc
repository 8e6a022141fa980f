#include "backends/gpu/cuda/memory.h"

#include <algorithm>
#include <array>

namespace stretto::gpu::cuda {
namespace {

constexpr size_t kMostIdleBlocks = 64;

struct Allocation {
  unsigned type = 0;  ///< A CUmemorytype, or 0 for an address that the driver does not know.
  unsigned is_managed = 0;
  int device = 0;
  CUdeviceptr start = 0;
  size_t size = 0;
};

Allocation allocation_at(CUdeviceptr address) {
  Allocation found;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, attributes.size()> values{&found.type, &found.is_managed, &found.device, &found.start, &found.size};
  driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
  return found;
}

}  // namespace

std::shared_ptr<std::byte> allocate_memory(const Context& context, int64_t bytes) {
  const ContextScope scope(context);
  CUdeviceptr address = 0;
  const CUresult status = driver().allocate.unchecked(&address, static_cast<size_t>(std::max<int64_t>(bytes, 1)));
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw over_limit("{} is out of memory: it has no room for {} more bytes", context.name(), bytes);
  }
  driver().allocate.check(status);
  return context.own(reinterpret_cast<std::byte*>(address),
                     [](std::byte* owned) { driver().free.unchecked(device_pointer(owned)); });
}

void check_memory(const Context& context, const void* address, int64_t bytes) {
  const ContextScope scope(context);
  const CUdeviceptr first = device_pointer(address);
  // PyTorch's expandable segments map several allocations side by side, and a tensor may span them.
  for (CUdeviceptr next = first; next - first < static_cast<uint64_t>(bytes);) {
    const Allocation found = allocation_at(next);
    if (found.type != CU_MEMORYTYPE_DEVICE || found.start + found.size <= next) {
      if (next == first) throw bad_input("the address {} is not in the memory of {}", address, context.name());
      throw bad_input("{} bytes are needed at {}, but its allocation ends after {}", bytes, address, next - first);
    }
    if (found.device != context.index() && found.is_managed == 0) {
      throw bad_input("the address {} is on cuda:{}, not on {}", address, found.device, context.name());
    }
    next = found.start + found.size;
  }
}

PinnedPool::PinnedPool(std::shared_ptr<const Context> context) : context_(std::move(context)) {
  idle_.reserve(kMostIdleBlocks);
}

PinnedPool::Block PinnedPool::take() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    Block block = std::move(idle_.back());
    idle_.pop_back();
    return block;
  }
  const ContextScope scope(*context_);
  void* block = nullptr;
  const CUresult status = driver().allocate_pinned.unchecked(&block, kBlockBytes, 0);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw over_limit("the host is out of memory that can be pinned for copies to and from {}", context_->name());
  }
  driver().allocate_pinned.check(status);
  return context_->own(static_cast<std::byte*>(block), [](std::byte* owned) { driver().free_pinned.unchecked(owned); });
}

void PinnedPool::give_back(std::vector<Block>& blocks) noexcept {
  {
    const std::lock_guard lock(mutex_);
    for (Block& block : blocks) {
      if (idle_.size() < kMostIdleBlocks) idle_.push_back(std::move(block));
    }
  }
  blocks.clear();
}

}  // namespace stretto::gpu::cuda
