// What the plain implementations share: walking over positions, and widening elements.
#pragma once

#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "base/interrupt.h"
#include "base/tensor.h"

namespace stretto::eval {

/// Loops nest, so those that are too short for a check must have a small product.
inline constexpr int64_t kPositionsPerCheck = 64;

/// Calls `visit(position)` for every position in `shape`, in row-major order.
template <typename Visit>
void for_each_position(IntSpan shape, const Visit& visit) {
  Ints position(shape.size(), 0);
  for (int64_t left = product(shape); left > 0; --left) {
    if (left % kPositionsPerCheck == 0) check_interrupt();
    visit(std::as_const(position));
    for (size_t axis = shape.size(); axis-- > 0 && ++position[axis] == shape[axis];) position[axis] = 0;
  }
}

inline int64_t dot(IntSpan position, IntSpan strides) {
  return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
}

/// Calls `visit(i, offset)` for the i-th position in `shape`, where offset is dot(position, strides).
template <typename Visit>
void for_each_offset(IntSpan shape, IntSpan strides, const Visit& visit) {
  if (shape.empty()) return visit(0, 0);
  int64_t i = 0;
  for_each_position(shape.first(shape.size() - 1), [&](const Ints& row) {
    const int64_t start = dot(row, strides);
    for (int64_t column = 0; column < shape.back(); ++column) visit(i++, start + (column * strides.back()));
  });
}

/// A tensor seen as [outer, size, inner] around one axis.
struct AroundAxis {
  int64_t outer;
  int64_t size;
  int64_t inner;

  AroundAxis(IntSpan shape, int64_t axis)
      : outer(product(shape.first(axis))), size(shape[axis]), inner(product(shape.subspan(axis + 1))) {}
};

/// Copies `count` elements between tensors of one type.
inline void copy_elements(const Tensor& from, int64_t source, const Tensor& to, int64_t target, int64_t count = 1) {
  const int64_t size = size_of(from.dtype());
  if (count > 0) std::memcpy(to.mutable_bytes() + (target * size), from.bytes() + (source * size), count * size);
}

/// The elements of an optional input, or none if it is absent.
template <typename T>
std::vector<T> optional_values(std::span<const Tensor> inputs, size_t index) {
  return index < inputs.size() && inputs[index] ? inputs[index].to_vector<T>() : std::vector<T>();
}

/// Calls `function` with a zero of the type to compute in: double, int64_t or uint64_t.
template <typename Function>
void with_wide_type(DType dtype, const Function& function) {
  if (is_float(dtype)) return function(double{});
  if (is_unsigned(dtype)) return function(uint64_t{});
  function(int64_t{});
}

/// The least or greatest value of `dtype`, in its wide type.
template <typename Wide>
Wide extreme(DType dtype, bool greatest) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return greatest ? std::numeric_limits<Wide>::infinity() : -std::numeric_limits<Wide>::infinity();
  } else {
    return with_type(dtype, [&]<typename T>(T) {
      return convert<Wide>(greatest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest());
    });
  }
}

}  // namespace stretto::eval
