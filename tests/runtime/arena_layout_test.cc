// The placing of blocks in the arena.
#include "runtime/arena_layout.h"

#include <gtest/gtest.h>

#include <random>

#include "base/memory.h"

namespace stretto {
namespace {

TEST(ArenaLayout, NeverOverlapsLiveBlocksAndMergesItsGaps) {
  std::mt19937 random(0);
  ArenaLayout arena;
  std::vector<ArenaLayout::Block> live;
  for (int step = 0; step < 2000; ++step) {
    if (live.size() > random() % 20) {
      std::swap(live[random() % live.size()], live.back());
      arena.give_back(live.back());
      live.pop_back();
      continue;
    }
    const auto bytes = static_cast<int64_t>(1 + (random() % 5000));
    const ArenaLayout::Block block = arena.take(bytes);
    ASSERT_TRUE(block.offset % kAlignment == 0 && block.size >= bytes && block.offset + block.size <= arena.size());
    for (const ArenaLayout::Block& other : live) {
      ASSERT_TRUE(block.offset >= other.offset + other.size || other.offset >= block.offset + block.size);
    }
    live.push_back(block);
  }
  for (const ArenaLayout::Block& block : live) arena.give_back(block);
  EXPECT_EQ(arena.take(arena.size()).offset, 0);
}

}  // namespace
}  // namespace stretto
