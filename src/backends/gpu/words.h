// The values of a generated kernel's arguments, in the order in which its source declares them.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/ops.h"

namespace stretto::gpu {

class Words {
 public:
  /// Kernels count in 32 bits, which GPUs do several times faster. A value past that is a limit error.
  Words& ints(IntSpan values);
  Words& ints(std::initializer_list<int64_t> values) { return ints(IntSpan(values)); }
  Words& real(float value);
  /// The two floats of a Unary.
  Words& attributes(const op::Unary& unary) { return real(unary.a).real(unary.b); }
  /// A Divisor, which divides by a multiplication. One of 0 must not be used.
  Words& divisor(int64_t size);
  /// A Walk of `define_walk(rank)` over a shape with these strides. Axes that can be walked as one are merged.
  Words& walk(int64_t rank, IntSpan shape, IntSpan strides, int64_t start = 0);
  Words& append(const Words& more);

  const std::vector<uint32_t>& values() const { return values_; }

 private:
  std::vector<uint32_t> values_;
};

/// Throws a limit error for a count that kernels cannot index.
int64_t checked_count(int64_t count);

}  // namespace stretto::gpu
