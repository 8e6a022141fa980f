// Nested loops over tensors that are laid out with different strides.
#pragma once

#include <utility>
#include <vector>

#include "base/ints.h"

namespace stretto::cpu {

/// Axes of size 1 are dropped, and neighbours that every operand walks as one are merged.
struct LoopNest {
  /// `operand_strides` has a list for each operand, with an entry for each axis. Leading loops of size 1 are added
  /// until there are `min_depth`.
  LoopNest(IntSpan axis_sizes, const std::vector<Ints>& operand_strides, size_t min_depth = 1);

  /// Removes a loop from the nest, for the caller to run, and returns its size and each operand's stride.
  std::pair<int64_t, Ints> take(size_t loop);
  std::pair<int64_t, Ints> take_innermost() { return take(sizes.size() - 1); }

  int64_t count() const { return product(sizes); }

  /// Where an operand is at the nest's iteration `index`.
  int64_t offset(size_t operand, int64_t index) const {
    int64_t result = 0;
    for (size_t loop = sizes.size(); index > 0 && loop-- > 0; index /= sizes[loop]) {
      result += index % sizes[loop] * strides[operand][loop];
    }
    return result;
  }

  Ints sizes;                 ///< The outermost first.
  std::vector<Ints> strides;  ///< By operand, and then by loop.
};

}  // namespace stretto::cpu
