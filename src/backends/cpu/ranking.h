// Puts the greatest keys of a row in order, without sorting the many that nobody will look at.
#pragma once

#include <span>

#include "backends/cpu/scratch.h"
#include "backends/cpu/simd/ordering.h"

namespace stretto::cpu {

/// Key is int32_t or int64_t. Each thread has a row of its own, which the caller fills.
template <typename Key>
class Ranking {
 public:
  struct Entry {
    Key key;
    int32_t position;
  };

  /// For rows of `count` keys.
  Ranking(Isa isa, int64_t count, int threads, Scratch& scratch);

  Key* keys(const Frame& frame, int thread) const { return keys_.in(frame, thread); }

  /// A key that at least `wanted` reach, and usually fewer than twice as many; or the least of all.
  Key bar_for(const Frame& frame, int thread, int64_t wanted) const;

  /// The keys from `low` to `high`, the greatest first, and equal ones by position. Valid until the next call.
  std::span<const Entry> between(const Frame& frame, int thread, Key low, Key high) const;

 private:
  const KeyKernels<Key>* kernels_;
  int64_t count_;
  Scratch::Part<Key> keys_;
  Scratch::Part<Key> peaks_;
  Scratch::Part<int32_t> positions_;
  Scratch::Part<Entry> entries_;
};

}  // namespace stretto::cpu
