// Tensors made from numbers and sizes. Those that PyTorch leaves uninitialised hold zeros.
#include <array>
#include <numbers>

#include "formats/torch/aten/layouts.h"
#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/signals.h"

namespace stretto::torch {
namespace {

// A list may hold itself.
constexpr int kMaxNesting = 16;

/// With the argument "fill_value", or else with `otherwise`.
Value* filled(Builder& b, const Call& c, DType dtype, Shape shape, double otherwise) {
  if (c.has("layout") && c.integer("layout") != 0) throw unsupported("sparse tensors are not supported");
  return b.expand(c.has("fill_value") ? c.operand("fill_value", dtype) : b.scalar(dtype, otherwise), std::move(shape));
}

template <int Fill>
Result full(Builder& b, const Call& c) {
  const DType implied = c.has("fill_value") ? result_type({c.item("fill_value")}) : DType::kF32;
  return filled(b, c, c.dtype_or(implied), c.sizes("size"), Fill);
}

template <int Fill>
Result new_full(Builder& b, const Call& c) {
  return filled(b, c, c.dtype_or(c.tensor(0).dtype()), c.sizes("size"), Fill);
}

template <int Fill>
Result full_like(Builder& b, const Call& c) {
  const TensorRef x = c.tensor(0);
  return c.memory().create(filled(b, c, c.dtype_or(x.dtype()), x.shape(), Fill),
                           c.has("memory_format") ? order_for_format(c.integer("memory_format"), x) : memory_order(x));
}

Result fill(Builder& b, const Call& c) {
  const TensorRef x = c.tensor(0);
  return b.expand(c.operand("value", x.dtype()), x.shape());
}

Result scalar_tensor(Builder& /*b*/, const Call& c) { return c.operand(0, c.dtype_or(DType::kF32)); }

void collect_leaves(const Item& item, size_t depth, Ints& shape, Items& leaves) {
  const Items* elements = item.elements();
  if (depth >= kMaxNesting || std::ssize(leaves) > kMaxParts) throw over_limit("the list is too deep or too long");
  if (elements != nullptr && depth == shape.size() && leaves.empty()) shape.push_back(std::ssize(*elements));
  const bool fits =
      elements != nullptr ? depth < shape.size() && shape[depth] == std::ssize(*elements) : depth == shape.size();
  if (!fits) throw invalid("the lists differ in length");
  if (elements == nullptr) return leaves.push_back(item);
  for (const Item& element : *elements) collect_leaves(element, depth + 1, shape, leaves);
}

Result from_lists(Builder& b, const Call& c) {
  Ints shape;
  Items leaves;
  collect_leaves(c.item(0), 0, shape, leaves);
  const DType dtype = c.dtype_or(leaves.empty() ? DType::kF32 : result_type(leaves));
  if (leaves.empty()) return b.full(dtype, to_shape(shape), 0);
  Values elements;
  for (const Item& leaf : leaves) elements.push_back(to_scalar(c.memory(), leaf, dtype));
  return b.reshape(stack(b, std::move(elements), 0), to_shape(shape));
}

Result range(Builder& b, const Call& c) {
  const DType implied = result_type({c.item("start"), c.item("end"), c.item("step"), 0});
  const DType wide = is_float(implied) ? DType::kF64 : DType::kI64;
  const auto bound = [&](Key key, double otherwise) {
    return c.has(key) ? c.operand(key, wide) : b.scalar(wide, otherwise);
  };
  return b.cast(arange(b, bound("start", 0), bound("end", 0), bound("step", 1)), c.dtype_or(implied));
}

Result prims_iota(Builder& b, const Call& c) {
  Value* steps = b.mul(b.iota(c.size("length")), c.operand("step", DType::kI64));
  return b.cast(b.add(steps, c.operand("start", DType::kI64)), c.dtype_or(DType::kI64));
}

Result range_along(Builder& b, const Call& c) { return b.iota(c.tensor(0).size(c.integer("dim"))); }

Value* evenly_spaced(Builder& b, const Call& c) {
  const Dim count = c.has("steps") ? c.size("steps") : 100;
  Value* start = c.operand("start", DType::kF64);
  Value* span = b.sub(c.operand("end", DType::kF64), start);
  return b.add(start, b.div(b.mul(b.cast(b.iota(count), DType::kF64), span), b.size(max(count - 1, 1), DType::kF64)));
}

Result linspace(Builder& b, const Call& c) { return b.cast(evenly_spaced(b, c), c.dtype_or(DType::kF32)); }

Result logspace(Builder& b, const Call& c) {
  return b.cast(b.binary(op::BinaryFn::kPow, c.real("base"), evenly_spaced(b, c)), c.dtype_or(DType::kF32));
}

Result eye(Builder& b, const Call& c) {
  return b.cast(b.equal(diagonal_offsets(b, c.size("n"), c.size(c.has("m") ? "m" : "n")), 0), c.dtype_or(DType::kF32));
}

template <bool Upper>
Result triangle_indices(Builder& b, const Call& c) {
  Value* all = b.full(DType::kBool, {c.size("row"), c.size("col")}, 1);
  Value* inside = triangle(b, all, c.operand("offset", DType::kI64), Upper);
  // Folded now, the number of pairs is a fixed size, which later layers may need.
  if (const std::optional<Tensor> known = constant_value(inside)) inside = b.constant(*known);
  return b.cast(b.transpose(non_zero(b, inside), {1, 0}), c.dtype_or(DType::kI64));
}

Value* window(Builder& b, const Call& c, const std::array<double, 3>& coefficients) {
  const Dim length = c.size("window_length");
  Value* weights = cosine_window(b, length, c.flag("periodic"), coefficients);
  weights = b.select(b.size(is_equal(length, 1), DType::kBool), b.scalar(weights, 1), weights);
  return b.cast(weights, c.dtype_or(DType::kF32));
}

Result hann_window(Builder& b, const Call& c) { return window(b, c, {0.5, 0.5, 0}); }
Result hamming_window(Builder& b, const Call& c) { return window(b, c, {c.real("alpha"), c.real("beta"), 0}); }
Result blackman_window(Builder& b, const Call& c) { return window(b, c, {0.42, 0.5, 0.08}); }

constexpr auto kOperators = std::to_array<Operator>({
    {"zeros|empty(int[] size, Options)", full<0>},
    {"empty_strided(int[] size, int[] stride, Options)", full<0>},
    {"empty_permuted(int[] size, int[] physical_layout, Options)", full<0>},
    {"ones(int[] size, Options)", full<1>},
    {"full(int[] size, Scalar fill_value, Options)", full<0>},
    {"new_zeros|new_empty(Tensor self, int[] size, Options)", new_full<0>},
    {"new_empty_strided(Tensor self, int[] size, int[] stride, Options)", new_full<0>},
    {"new_ones(Tensor self, int[] size, Options)", new_full<1>},
    {"new_full(Tensor self, int[] size, Scalar fill_value, Options)", new_full<0>},
    {"zeros_like|empty_like|zero(Tensor self, Options)", full_like<0>},
    {"ones_like(Tensor self, Options)", full_like<1>},
    {"full_like(Tensor self, Scalar fill_value, Options)", full_like<0>},
    {"fill(Tensor self, Operand value)", fill},
    {"scalar_tensor|prims::scalar_tensor(Scalar s, Options)", scalar_tensor},
    {"tensor|as_tensor(Any data, int? dtype=None, Device? device=None, bool requires_grad=False)", from_lists},
    // The longest first, since the type that follows is an int too.
    {"arange(Scalar start, Scalar end, Scalar step=1, Options)", range},
    {"arange(Scalar end, Options)", range},
    {"prims::iota(int length, int start, int step, Options)", prims_iota},
    {"_dim_arange(Tensor like, int dim)", range_along},
    {"linspace(Operand start, Operand end, int? steps=None, Options)", linspace},
    {"logspace(Operand start, Operand end, int? steps=None, float base=10.0, Options)", logspace},
    {"eye(int n, int? m=None, Options)", eye},
    {"tril_indices(int row, int col, int offset=0, Options)", triangle_indices<false>},
    {"triu_indices(int row, int col, int offset=0, Options)", triangle_indices<true>},
    {"hann_window(int window_length, bool periodic=True, Options)", hann_window},
    {"hamming_window(int window_length, bool periodic=True, float alpha=0.54, float beta=0.46, Options)",
     hamming_window},
    {"blackman_window(int window_length, bool periodic=True, Options)", blackman_window},
});

}  // namespace

Operators creation_operators() { return kOperators; }

}  // namespace stretto::torch
