// What is known of a value before a run: its element type, and a shape of fixed rank with symbolic sizes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/ints.h"
#include "ir/dim.h"

namespace stretto {

class Tensor;

using Shape = std::vector<Dim>;

struct Type {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  bool operator==(const Type&) const = default;
};

Shape to_shape(IntSpan sizes);
Type type_of(const Tensor& tensor);

bool is_static(std::span<const Dim> shape);
/// The sizes of a static shape. Throws an unsupported error for any other.
Ints to_ints(std::span<const Dim> shape);
Ints evaluate(std::span<const Dim> shape, const Bindings& bindings);

Dim product(std::span<const Dim> shape);
/// NumPy's rule. Throws where two sizes provably do not fit.
Shape broadcast(const Shape& a, const Shape& b);
/// Whether the ranks or some pair of sizes can never be equal.
bool provably_different(const Shape& a, const Shape& b);

/// An axis that may count from the end, as one from the front. Throws where it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// The elements in the given order: result[i] = values[order[i]].
template <typename T>
std::vector<T> permute(const std::vector<T>& values, IntSpan order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t index : order) result.push_back(values[index]);
  return result;
}

/// "[N, 3]".
std::string to_string(std::span<const Dim> shape);
/// "float32 [N, 3]".
std::string describe(const Type& type);

}  // namespace stretto
