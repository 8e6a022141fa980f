// Searches among keys: signed integers that stand for numbers of any type, and are in the same order.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

template <typename Key>
struct KeyKernels {
  /// where[row] = the first column with the greatest key of that row.
  void (*best_in_rows)(const Key* keys, int64_t rows, int64_t columns, Key* where);
  /// Wherever keys[i] > best[i], best[i] becomes that key and where[i] becomes `row`.
  void (*improve)(const Key* keys, int64_t count, Key row, Key* best, Key* where);
  /// peaks[i] = max(peaks[i], keys[i]).
  void (*raise)(const Key* keys, int64_t count, Key* peaks);
  /// Lists the positions of the keys from `low` to `high`, both included, and returns how many there are.
  int64_t (*find_between)(const Key* keys, int64_t count, Key low, Key high, int32_t* positions);
};

struct OrderingKernels {
  /// Both zeros have the key 0 and every NaN has the greatest, before `flip` is applied by exclusive or.
  void (*float_keys)(const float* x, int64_t count, int32_t flip, int32_t* keys);
  KeyKernels<int32_t> narrow;
  KeyKernels<int64_t> wide;

  template <typename Key>
  const KeyKernels<Key>& of() const {
    if constexpr (sizeof(Key) == sizeof(int32_t)) {
      return narrow;
    } else {
      return wide;
    }
  }
};

const OrderingKernels& ordering_kernels(Isa isa);

}  // namespace stretto::cpu
