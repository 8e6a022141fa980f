// Tensors in which some elements are values that kernels tend to forget.
#pragma once

#include <limits>

#include "backends/random.h"

namespace stretto::test {

/// The floats of x, each replaced with this probability by NaN, an infinity, a huge number or a zero.
inline Tensor with_special_values(Random& random, const Tensor& x, double probability) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values = x.to_vector<float>();
  for (float& value : values) {
    if (!random.chance(probability)) continue;
    value = random.pick({Limits::quiet_NaN(), Limits::infinity(), 1e30F, 3e9F, 0.0F}) * random.pick({1.0F, -1.0F});
  }
  return Tensor::of(x.dtype(), x.shape(), values);
}

}  // namespace stretto::test
