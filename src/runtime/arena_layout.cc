#include "runtime/arena_layout.h"

#include "base/ints.h"

namespace stretto {

ArenaLayout::Block ArenaLayout::take(int64_t bytes) {
  if (bytes == 0) return {};
  const int64_t size = checked_mul(ceil_div(bytes, alignment_), alignment_);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= size && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best != gaps_.end()) {
    const auto [offset, room] = *best;
    gaps_.erase(best);
    if (room > size) gaps_.emplace(offset + size, room - size);
    return {offset, size};
  }
  // Grow, starting in the last gap if it reaches the end.
  int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    gaps_.erase(offset);
  }
  size_ = checked_add(offset, size);
  return {offset, size};
}

void ArenaLayout::give_back(Block block) {
  if (block.size == 0) return;
  if (const auto next = gaps_.find(block.offset + block.size); next != gaps_.end()) {
    block.size += next->second;
    gaps_.erase(next);
  }
  if (auto previous = gaps_.lower_bound(block.offset); previous != gaps_.begin()) {
    --previous;
    if (previous->first + previous->second == block.offset) {
      previous->second += block.size;
      return;
    }
  }
  gaps_.emplace(block.offset, block.size);
}

}  // namespace stretto
