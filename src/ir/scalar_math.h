// The elementwise functions on single numbers, and the check on an index. Kernels on every back end must agree.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "ir/ops.h"

namespace stretto::scalar {

/// T is double, int64_t or uint64_t. Narrower integers are widened first, and wrap when they are narrowed again.
template <typename T>
T apply(const op::Unary& op, T x);
template <typename T>
T apply(op::BinaryFn fn, T a, T b);

/// Sums and products of integers wrap, where C++ would leave them undefined.
template <typename T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return a + b;
}

template <typename T>
T mul(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a * b;
}

/// What every back end reports of faulty data.
Error index_error(int64_t index, int64_t size);
Error length_error(int64_t length, int64_t steps);
Error division_error();

/// An index that may count from the end, as one from the front.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) throw index_error(index, size);
  return index < 0 ? index + size : index;
}

/// The length of a sequence in a batch of `steps` steps.
int64_t checked_length(int64_t length, int64_t steps);

}  // namespace stretto::scalar
