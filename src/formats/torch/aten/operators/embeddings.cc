// Looking up rows of a table, one by one or in bags.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::ReduceFn;
using op::ScatterFn;

Result embedding(Builder& b, const Call& c) { return b.gather(c.value("weight"), c.value("indices"), 0); }

Result embedding_renorm(Builder& b, const Call& c) {
  Value* table = c.value(0);
  Value* indices = b.reshape(c.value("indices"), {product(c.tensor("indices").shape())});
  Value* rows = limit_norms(b, b.gather(table, indices, 0), c.real("norm_type"), 0, c.real("max_norm"));
  return b.apply(op::ScatterNd{}, {table, b.unsqueeze(indices, {1}), rows});
}

/// The step, if the offsets are 0, step, 2 step and so on, as F.embedding_bag makes them for a matrix of indices.
std::optional<Dim> regular_step(const Value* offsets) {
  if (const Tensor* known = offsets->constant(); known != nullptr && known->count() > 1) {
    const Ints values = known->to_vector<int64_t>();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[1] < 1 || values[i] / values[1] != i || values[i] % values[1] != 0) return std::nullopt;
    }
    return values[1];
  }
  const Node* node = offsets->producer();
  const auto* binary = node != nullptr ? node->as<op::Binary>() : nullptr;
  if (binary == nullptr || binary->fn != op::BinaryFn::kMul) return std::nullopt;
  const Node* counter = node->input(0)->producer();
  const std::optional<Shape> step = known_sizes(node->input(1));
  const bool is_regular = counter != nullptr && counter->as<op::Iota>() != nullptr && step && step->size() == 1;
  return is_regular && step->at(0) != 0 ? std::optional(step->at(0)) : std::nullopt;
}

/// [bags, length], if all the bags are known to have one length.
Value* equal_bags(Builder& b, const Call& c) {
  Value* indices = c.value("indices");
  const Value* offsets = c.value("offsets");
  const std::optional<Dim> step = c.flag("include_last_offset") ? std::nullopt : regular_step(offsets);
  if (!step) return nullptr;
  const Dim bags = floor_div(indices->size(0), *step);
  const bool fits = bags * *step == indices->size(0) &&
                    (offsets->size(0) == bags || offsets->size(0) == ceil_div(indices->size(0), *step));
  return fits ? b.reshape(indices, {bags, *step}) : nullptr;
}

Value* reduce_ragged_bags(Builder& b, const Call& c, ReduceFn fn, Value* rows, const Dim& padding) {
  Value* indices = c.operand("indices", DType::kI64);
  Value* offsets = c.operand("offsets", DType::kI64);
  const Dim count = c.flag("include_last_offset") ? offsets->size(0) - 1 : offsets->size(0);
  // The first bag is number 1. Number 0 catches the padding, and the last whatever follows the bags.
  Value* bags = segment_numbers(b, offsets, indices->size(0));
  if (padding != -1) bags = b.select(b.equal(indices, b.size(padding)), b.size(0), bags);
  const auto combine = [&](ScatterFn how, Value* updates, double start) {
    Value* initial = b.full(rows->dtype(), {count + 2, updates->size(1)}, start);
    return b.slice(b.apply(op::ScatterNd{how}, {initial, b.unsqueeze(bags, {1}), updates}), 0, 1, count);
  };
  if (fn == ReduceFn::kSum) return combine(ScatterFn::kAdd, rows, 0);
  Value* sizes = combine(ScatterFn::kAdd, b.full(rows->dtype(), {rows->size(0), 1}, 1), 0);
  if (fn == ReduceFn::kMean) return b.div(combine(ScatterFn::kAdd, rows, 0), b.max(sizes, 1));
  return b.select(b.equal(sizes, 0), b.scalar(rows, 0), combine(ScatterFn::kMax, rows, -kInfinity));
}

/// The results after the first serve only the backward pass.
Result embedding_bag(Builder& b, const Call& c) {
  constexpr std::array kModes{ReduceFn::kSum, ReduceFn::kMean, ReduceFn::kMax};
  const auto mode = static_cast<uint64_t>(c.integer("mode"));
  if (mode >= kModes.size()) throw invalid("there is no mode {}", mode);
  Value* table = c.value("weight");
  Value* weights = c.optional("per_sample_weights");
  Dim padding = c.has("padding_idx") ? c.size("padding_idx") : -1;
  // To the private operators, -1 means none.
  if (c.has("padding_idx") && c.name() == "aten::embedding_bag")
    padding = padding + is_less(padding, 0) * table->size(0);

  Value* matrix = padding == -1 ? equal_bags(b, c) : nullptr;
  Value* indices = matrix != nullptr ? matrix : c.value("indices");
  Value* rows = b.gather(table, indices, 0);
  if (weights != nullptr) rows = b.mul(rows, b.reshape(weights, joined(indices->shape(), {1})));
  Value* y = matrix != nullptr ? b.reduce(kModes.at(mode), rows, {1}, false)
                               : reduce_ragged_bags(b, c, kModes.at(mode), rows, padding);
  return Values{y, nullptr, nullptr, nullptr};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False)",
     embedding},
    {"embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type)", embedding_renorm},
    {"embedding_bag|_embedding_bag|_embedding_bag_forward_only(Tensor weight, Tensor indices, Tensor offsets, "
     "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, "
     "bool include_last_offset=False, int? padding_idx=None)",
     embedding_bag},
});

}  // namespace

Operators embedding_operators() { return kOperators; }

}  // namespace stretto::torch
