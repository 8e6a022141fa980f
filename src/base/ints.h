// Integer arithmetic for sizes, and lists of integers: concrete shapes, strides, axes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stretto {

using Ints = std::vector<int64_t>;
using IntSpan = std::span<const int64_t>;

/// These throw a limit error where the result does not fit.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t product(IntSpan values);

/// Rounds towards minus infinity. `b` is not 0.
constexpr int64_t floor_div(int64_t a, int64_t b) { return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
/// `b` is positive.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a / b) + (a % b > 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// first, first + 1, ..., last - 1.
Ints iota(int64_t first, int64_t last);
bool contains(IntSpan values, int64_t value);
/// The permutation that undoes `permutation`.
Ints inverse(IntSpan permutation);

/// The distance in elements between neighbours along each axis of a dense row-major tensor.
Ints dense_strides(IntSpan shape);
/// The same for a tensor that is broadcast to `rank` axes: 0 along those that it lacks or has only one of.
Ints broadcast_strides(IntSpan shape, size_t rank);

/// "[1, 3, 224, 224]".
std::string to_string(IntSpan values);

}  // namespace stretto
