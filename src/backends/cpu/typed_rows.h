// Finds the row function for any elementwise operator on any type.
#pragma once

#include "backends/cpu/simd/rows.h"

namespace stretto::cpu {

RowFunction unary_row(Isa isa, op::UnaryFn fn, DType dtype);
RowFunction binary_row(Isa isa, op::BinaryFn fn, DType dtype);
RowFunction select_row(DType dtype);
RowFunction cast_row(DType from, DType to);

/// The last step of a product. A clamp is done in the product's registers. Any other function follows, on a block of
/// results that is still in the cache.
struct Activation {
  Activation(Isa isa, const op::Unary& unary);

  bool clamps;
  float low;
  float high;

  /// Does what the clamp has not, in place.
  void finish(float* x, int64_t count) const {
    const void* in = x;
    if (function_ != nullptr) function_(&in, x, count, unary_);
  }

 private:
  op::Unary unary_;
  RowFunction function_;
};

}  // namespace stretto::cpu
