// Gathers, scatters, and the operators that choose elements by position or value.
#include "ir/composites/indexing.h"

#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

int64_t data_axis(const Call& node, int64_t fallback) {
  return normalize_axis(node.integer("axis", fallback), node.input(0)->rank());
}

/// The last size of these indices decides the rank of what they pick.
Value* index_rows(Builder& b, Value* indices) {
  return split_axis(b, indices, -1, {b.assume_constant(indices->size(-1), "the length of an index")});
}

op::ScatterFn scatter_function(const Call& node) {
  using enum op::ScatterFn;
  return node.choice<op::ScatterFn>(
      "reduction", {{"none", kReplace}, {"add", kAdd}, {"mean", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}});
}

/// Applies the scatter to the node's data and updates. A mean counts the element that was there, and rounds down.
Value* scatter(Builder& b, const Call& node, const Op& op, Value* indices) {
  Value* x = node.input(0);
  Value* updates = node.input(2);
  if (node.text("reduction", "") != "mean") return b.apply(op, {x, indices, updates});
  const DType wide = is_float(x->dtype())        ? widen(b, x)->dtype()
                     : x->dtype() == DType::kU64 ? DType::kU64
                                                 : DType::kI64;
  Value* sums = b.apply(op, {b.cast(x, wide), indices, b.cast(updates, wide)});
  Value* counts = b.apply(op, {b.full(wide, x->shape(), 1), indices, b.full(wide, updates->shape(), 1)});
  if (!is_float(wide)) sums = b.sub(sums, b.binary(op::BinaryFn::kMod, sums, counts));
  return b.cast(b.div(sums, counts), x->dtype());
}

Items gather(Builder& b, const Call& node) { return b.gather(node.input(0), node.input(1), data_axis(node, 0)); }

Items gather_elements(Builder& b, const Call& node) {
  return b.apply(op::GatherElements{data_axis(node, 0)}, node.inputs());
}

Items gather_nd(Builder& b, const Call& node) {
  return b.apply(op::GatherNd{node.integer("batch_dims", 0)}, {node.input(0), index_rows(b, node.input(1))});
}

Items scatter_elements(Builder& b, const Call& node) {
  return scatter(b, node, op::ScatterElements{data_axis(node, 0), scatter_function(node)}, node.input(1));
}

Items scatter_nd(Builder& b, const Call& node) {
  return scatter(b, node, op::ScatterNd{scatter_function(node)}, index_rows(b, node.input(1)));
}

Items tensor_scatter(Builder& b, const Call& node) {
  Value* cache = node.input(0);
  Value* update = node.input(1);
  const int64_t axis = data_axis(node, -2);
  Value* places = positions(b, update->size(axis), axis, cache->rank());
  if (Value* starts = node.optional(2)) places = b.add(places, align_to_axis(b, starts, 0, cache->rank()));
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    places = b.binary(op::BinaryFn::kMod, places, b.size(cache->size(axis)));
  }
  return b.apply(op::ScatterElements{axis}, {cache, b.expand(places, update->shape()), update});
}

Items find_non_zero(Builder& b, const Call& node) { return b.transpose(non_zero(b, node.input(0)), {1, 0}); }

/// The first input, which is flattened where the node names no axis.
Value* data_or_vector(Builder& b, const Call& node) {
  return node.has("axis") ? node.input(0) : merge_axes(b, node.input(0), 0, node.input(0)->rank());
}

Items keep_where(Builder& b, const Call& node) {
  return compress(b, data_or_vector(b, node), node.input(1), node.integer("axis", 0));
}

Items find_unique(Builder& b, const Call& node) {
  const Unique found = unique(b, data_or_vector(b, node), node.integer("axis", 0), node.flag("sorted", true));
  return {found.values, found.first_positions, found.inverse, found.counts};
}

Items encode_one_hot(Builder& b, const Call& node) {
  const Dim depth = node.size(1);
  Value* indices = wrap_indices(b, b.cast(node.input(0), DType::kI64), depth);
  Value* values = b.reshape(node.input(2), {2});
  return b.select(one_hot(b, indices, depth, node.integer("axis", -1)), slice_at(b, values, 0, 1),
                  slice_at(b, values, 0, 0));
}

Items eye_like(Builder& b, const Call& node) {
  const Value* x = node.input(0);
  if (x->rank() != 2) throw invalid("the input must have rank 2, not the shape {}", to_string(x->shape()));
  Value* ones = b.equal(diagonal_offsets(b, x->size(0), x->size(1)), b.size(node.integer("k", 0)));
  return b.cast(ones, node.dtype("dtype", x->dtype()));
}

Items trilu(Builder& b, const Call& node) {
  return triangle(b, node.input(0), node.optional(1) != nullptr ? node.scalar(1) : b.size(0), node.flag("upper", true));
}

Items reverse_sequence(Builder& b, const Call& node) {
  return reverse_sequences(b, node.input(0), node.input(1), node.integer("batch_axis", 1),
                           node.integer("time_axis", 0));
}

Items top_k(Builder& b, const Call& node) {
  const Dim k = node.opset() < 10 ? node.integer("k") : node.size(1);
  return b.apply_all(op::TopK{k, data_axis(node, -1), node.flag("largest", true)}, {node.input(0)});
}

template <bool Largest>
Items arg(Builder& b, const Call& node) {
  const int64_t axis = data_axis(node, 0);
  Value* index = arg_extreme(b, node.input(0), axis, Largest, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? index : b.squeeze(index, {axis});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", arg<true>},
    {"ArgMin", arg<false>},
    {"Compress", keep_where},
    {"EyeLike", eye_like},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"NonZero", find_non_zero},
    {"OneHot", encode_one_hot},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
    {"TopK", top_k},
    {"Trilu", trilu},
    {"Unique", find_unique},
});

}  // namespace

Operators indexing_operators() { return kOperators; }

}  // namespace stretto::onnx
