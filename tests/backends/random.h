// Seeded random sizes and tensors for operator tests.
#pragma once

#include <functional>
#include <initializer_list>
#include <random>

#include "base/tensor.h"

namespace stretto::test {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high);
  bool chance(double probability);
  template <typename T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }

  /// A size up to `most`: often 1, and now and then 0.
  int64_t size(int64_t most);
  /// The same, but never 0.
  int64_t positive_size(int64_t most);
  Ints shape(int64_t rank, int64_t most);
  Ints permutation(int64_t rank);
  /// A shape that broadcasts to `shape`.
  Ints narrowed(Ints shape);

  /// Uniform values in [low, high), rounded down for an integer type.
  Tensor tensor(DType dtype, Ints shape, double low, double high);
  Tensor floats(Ints shape, double low = -1, double high = 1) {
    return tensor(DType::kF32, std::move(shape), low, high);
  }
  /// Floats half of the time, and otherwise an absent input.
  Tensor maybe_floats(Ints shape) { return chance(0.5) ? floats(std::move(shape)) : Tensor(); }
  /// Values of a type chosen from every element size.
  Tensor any_tensor(Ints shape);

 private:
  std::mt19937_64 engine_;
};

/// Runs `body` with the seeds below `count`, and stops at the first that fails, which the failure then names.
void for_each_seed(int count, const std::function<void(Random&)>& body);

}  // namespace stretto::test
