#include "base/ints.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace stretto {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw over_limit("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw over_limit("the size {} * {} overflows 64 bits", a, b);
  return result;
}

int64_t product(IntSpan values) { return std::accumulate(values.begin(), values.end(), int64_t{1}, checked_mul); }

Ints iota(int64_t first, int64_t last) {
  Ints values(std::max<int64_t>(last - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

bool contains(IntSpan values, int64_t value) { return std::ranges::find(values, value) != values.end(); }

Ints inverse(IntSpan permutation) {
  Ints result(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

Ints dense_strides(IntSpan shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = checked_mul(strides[axis], shape[axis]);
  return strides;
}

Ints broadcast_strides(IntSpan shape, size_t rank) {
  Ints strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

std::string to_string(IntSpan values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

}  // namespace stretto
