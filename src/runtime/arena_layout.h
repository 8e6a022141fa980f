// Places the blocks of a plan in one arena, so that those alive at the same time do not overlap.
#pragma once

#include <cstdint>
#include <map>

#include "base/memory.h"

namespace stretto {

/// An allocator of offsets. It is driven in the order in which the plan will run.
class ArenaLayout {
 public:
  struct Block {
    int64_t offset = 0;
    int64_t size = 0;
  };

  explicit ArenaLayout(int64_t alignment = kAlignment) : alignment_(alignment) {}

  /// The smallest gap that fits, so that the arena stays small and warm in the cache.
  Block take(int64_t bytes);
  void give_back(Block block);

  /// The bytes that the arena needs.
  int64_t size() const { return size_; }

 private:
  int64_t alignment_;
  std::map<int64_t, int64_t> gaps_;  ///< From offset to size. No two touch.
  int64_t size_ = 0;
};

}  // namespace stretto
