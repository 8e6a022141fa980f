// A tensor whose elements a file stores as plain bytes.
#pragma once

#include <algorithm>
#include <utility>

#include "base/tensor.h"

namespace stretto {

/// Shares the bytes, unless they hold a bool other than 0 or 1, on which kernels and engine files rely.
inline Tensor raw_tensor(DType dtype, Ints shape, const Blob& bytes) {
  Tensor tensor(dtype, std::move(shape), bytes);
  const auto is_stray = [](std::byte value) { return value > std::byte{1}; };
  if (dtype != DType::kBool || std::ranges::none_of(bytes.bytes(), is_stray)) return tensor;
  Tensor bools(dtype, tensor.shape());
  std::ranges::transform(bytes.bytes(), bools.mutable_bytes(),
                         [](std::byte value) { return std::min(value, std::byte{1}); });
  return bools;
}

}  // namespace stretto
