#include "ir/type.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/tensor.h"

namespace stretto {

Shape to_shape(IntSpan sizes) { return {sizes.begin(), sizes.end()}; }

Type type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }

bool is_static(std::span<const Dim> shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Ints to_ints(std::span<const Dim> shape) {
  Ints sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Dim::value);
  return sizes;
}

Ints evaluate(std::span<const Dim> shape, const Bindings& bindings) {
  Ints sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), [&](const Dim& dim) { return dim.evaluate(bindings); });
  return sizes;
}

Dim product(std::span<const Dim> shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>());
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    if (provably_different(*size, other) && provably_different(*size, 1) && provably_different(other, 1)) {
      throw invalid("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
    *size = broadcast(*size, other);
    ++size;
  }
  return result;
}

bool provably_different(const Shape& a, const Shape& b) {
  return !std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return !provably_different(x, y); });
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw invalid("axis {} is out of range for a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::string to_string(std::span<const Dim> shape) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ", ") + to_string(dim);
  return '[' + text + ']';
}

std::string describe(const Type& type) { return fmt::format("{} {}", name(type.dtype), to_string(type.shape)); }

}  // namespace stretto
