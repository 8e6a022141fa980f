// Attention: with several heads, with grouped heads, and Luong's and Bahdanau's.
#include <algorithm>
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/attention.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using op::BinaryFn;

// Finite, and large enough to swallow any score: a query that may see no key then weighs them all alike, as in Keras.
constexpr double kPenalty = -1e30;

// Since then, such a query weighs them all 0 in the Attention layer.
constexpr Version kAttentionZeroesMasked{3, 16};

/// Either may be null.
Value* both(Builder& b, Value* x, Value* y) {
  if (x == nullptr || y == nullptr) return x != nullptr ? x : y;
  return b.binary(BinaryFn::kAnd, x, y);
}

Value* with_axis(Builder& b, Value* mask, int64_t axis) {
  return mask != nullptr ? b.unsqueeze(mask, {axis}) : nullptr;
}

// ---- Several heads ----

/// Multiplies the last `summed` axes of x with the first of the kernel.
Value* project(Builder& b, const Call& call, const std::string& owner, Value* x, int64_t summed = 1) {
  Value* kernel = call.weight(owner + "_dense/kernel");
  const Shape results = sizes_between(kernel, summed, kernel->rank());
  Value* matrix = b.reshape(kernel, {product(sizes_between(kernel, 0, summed)), product(results)});
  Value* y = b.matmul(merge_axes(b, b.cast(x, kernel->dtype()), x->rank() - summed, x->rank()), matrix);
  if (Value* bias = call.weight(owner + "_dense/bias")) y = b.add(y, b.reshape(bias, {product(results)}));
  return split_axis(b, y, -1, results);
}

WeightNames projection_weights(const Item& config) {
  WeightNames names;
  for (const std::string owner : {"query", "key", "gate", "value", "output"}) {
    if (owner == "gate" && !config["use_gate"].flag()) continue;
    for (const std::string& name : kernel_and_bias(config).trainable)
      names.trainable.push_back(owner + "_dense/" + name);
  }
  return names;
}

/// Bools that broadcast to [B, queries, keys], or to more axes if the call's own mask has them. Null allows all.
Value* allowed_pairs(Builder& b, const Call& call, const Flow& query, const Flow& value, const Flow& key) {
  const auto mask_of = [&](std::string_view name, Value* implicit) {
    return call[name].is_none() ? implicit : b.cast(call.tensor(call[name]), DType::kBool);
  };
  Value* allowed = with_axis(b, mask_of("query_mask", query.mask), -1);
  allowed = both(b, allowed, with_axis(b, mask_of("value_mask", value.mask), -2));
  allowed = both(b, allowed, with_axis(b, mask_of("key_mask", key.mask), -2));
  const auto offsets = [&] {
    return b.unsqueeze(diagonal_offsets(b, query.value->size(1), value.value->size(1)), {0});
  };
  if (call["use_causal_mask"].flag()) allowed = both(b, allowed, b.less_equal(offsets(), 0));
  if (!call["sliding_window"].is_none()) {
    allowed = both(b, allowed, b.less(b.unary(op::UnaryFn::kAbs, offsets()), call["sliding_window"].real()));
  }
  return both(b, allowed, mask_of("attention_mask", nullptr));
}

/// Which axes of a projection, [..., heads, features], attend to each other, and which are batches.
class HeadLayout {
 public:
  HeadLayout(const Item& attention_axes, int64_t rank)
      : attended_(attention_axes.is_none() ? iota(1, rank - 2) : sorted_axes(attention_axes, rank - 1)),
        order_(iota(0, rank)),
        batch_rank_(rank - 2 - std::ssize(attended_)) {
    if (batch_rank_ < 0 || contains(attended_, rank - 2)) throw invalid("it cannot attend along the features");
    std::stable_partition(order_.begin(), order_.end() - 2, [&](int64_t axis) { return !contains(attended_, axis); });
  }

  /// To [B, S, H, D].
  Value* flatten(Builder& b, Value* x) const {
    return merge_axes(b, merge_axes(b, b.transpose(x, order_), batch_rank_, x->rank() - 2), 0, batch_rank_);
  }
  /// Back, for the queries' positions.
  Value* restore(Builder& b, Value* y, const Value* query) const {
    Shape shape = permute(query->shape(), order_);
    shape.back() = y->size(-1);
    return b.transpose(b.reshape(y, shape), inverse(order_));
  }

  /// [batches..., heads, queries..., keys...].
  Shape score_shape(const Value* query, const Value* key) const {
    Shape shape = permute(query->shape(), std::span(order_).first(batch_rank_));
    shape.push_back(query->size(-2));
    return joined(joined(std::move(shape), permute(query->shape(), attended_)), permute(key->shape(), attended_));
  }

  /// To [B, H, Sq, Sk], or what broadcasts to it. The axes that a mask lacks are those just before the queries'.
  Value* flatten_mask(Builder& b, Value* mask, const Shape& scores) const {
    const int64_t count = std::ssize(attended_);
    while (mask->rank() < std::ssize(scores)) mask = b.unsqueeze(mask, {-(2 * count) - 1});
    if (batch_rank_ == 1 && count == 1) return mask;
    Value* full = merge_axes(b, b.expand(mask, scores), 0, batch_rank_);
    return merge_axes(b, merge_axes(b, full, 2, 2 + count), 3, 3 + count);
  }

 private:
  Ints attended_;
  Ints order_;
  int64_t batch_rank_;
};

/// Keras 3 has a shortcut for the plain case, which treats a query that may see no key in the old way.
double penalty_of(const Call& call, const Value* query) {
  const bool is_plain =
      call.layer().config["dropout"].real(0) == 0 && !call["return_attention_scores"].flag() && query->rank() == 4;
  return call.since(kSoftmaxZeroesMasked) && !is_plain ? -std::numeric_limits<double>::infinity() : kPenalty;
}

Flow first_flow(const Call& call, size_t index) {
  const Flows flows = call.flows(index);
  if (flows.empty()) throw invalid("it is given no {}", call.parameter_name(index));
  return flows[0];
}

Results attend_with_heads(Builder& b, const Call& call) {
  Flow query = first_flow(call, 0);
  Flow value = first_flow(call, 1);
  Flow key = call.at(2).is_none() ? Flow{value.value} : first_flow(call, 2);
  if (!call.since({2, 10})) query.mask = value.mask = key.mask = nullptr;  // Until then it saw only attention_mask.
  Value* q = widen(b, project(b, call, "query", query.value));
  Value* k = widen(b, project(b, call, "key", key.value));
  Value* v = widen(b, project(b, call, "value", value.value));
  if (q->rank() != k->rank() || q->rank() != v->rank()) throw invalid("its inputs differ in rank");
  const HeadLayout layout(call["attention_axes"], q->rank());

  ScoreBias bias(b, q->dtype());
  if (Value* allowed = allowed_pairs(b, call, query, value, key)) {
    bias.allow(layout.flatten_mask(b, allowed, layout.score_shape(q, k)), penalty_of(call, q));
  }
  const Values heads{layout.flatten(b, q), swap_heads(b, layout.flatten(b, k)), swap_heads(b, layout.flatten(b, v))};
  AttentionSteps steps{};
  if (call["return_attention_scores"].flag()) {
    steps = attend_in_steps(b, heads[0], heads[1], heads[2], {.bias = bias.total()});
  } else {
    steps.result = attend(b, heads[0], heads[1], heads[2], {.bias = bias.total()});
  }

  Value* mixed = b.cast(layout.restore(b, steps.result, q), call.dtype());
  // The configuration, and not the call, decides which weights there are.
  if (call.layer().config["use_gate"].flag()) mixed = b.mul(mixed, b.sigmoid(project(b, call, "gate", query.value)));
  Flows outputs{{project(b, call, "output", mixed, 2), query.mask}};
  if (steps.weights != nullptr)
    outputs.push_back({b.cast(b.reshape(steps.weights, layout.score_shape(q, k)), call.dtype())});
  return outputs;
}

// ---- One head, without projections ----

Value* score_pairs(Builder& b, const Call& call, Value* query, Value* key) {
  Value* scale = call.weight("scale");
  const bool is_additive = call.layer().kind == "AdditiveAttention";
  if (!is_additive && !call.choice<bool>("score_mode", {{"dot", false}, {"concat", true}})) {
    return scale_and_shift(b, b.apply(op::MatMul{true}, {query, key}), scale, nullptr);
  }
  Value* sums = b.add(b.unsqueeze(query, {-2}), b.unsqueeze(key, {-3}));
  Value* squashed = b.unary(op::UnaryFn::kTanh, scale_and_shift(b, sums, is_additive ? nullptr : scale, nullptr));
  Value* terms = scale_and_shift(b, squashed, is_additive ? scale : call.weight("concat_score_weight"), nullptr);
  return b.reduce(op::ReduceFn::kSum, terms, {-1}, false);
}

Results attend_directly(Builder& b, const Call& call) {
  const Flows inputs = call.flows();
  if (inputs.size() < 2 || inputs.size() > 3) throw invalid("it takes [query, value] or [query, value, key]");
  const Flow& query = inputs[0];
  const Flow& value = inputs[1];
  Value* scores = widen(b, score_pairs(b, call, query.value, inputs.back().value));
  Value* allowed = with_axis(b, value.mask, -2);
  if (call["use_causal_mask"].flag() || call["causal"].flag()) {
    allowed = both(b, allowed, b.less_equal(diagonal_offsets(b, scores->size(-2), scores->size(-1)), 0));
  }
  if (allowed != nullptr) scores = b.select(allowed, scores, b.scalar(scores, kPenalty));
  Value* weights = b.cast(b.softmax(scores, -1), value.value->dtype());
  if (allowed != nullptr && call.since(kAttentionZeroesMasked))
    weights = b.select(allowed, weights, b.scalar(weights, 0));
  Flows outputs{{masked(b, b.matmul(weights, value.value), query.mask), query.mask}};
  if (call["return_attention_scores"].flag()) outputs.push_back({weights});
  return outputs;
}

WeightNames score_weights(const Item& config) {
  WeightNames names;
  if (config["use_scale"].flag()) names.trainable.emplace_back("scale");
  if (config["score_mode"] == "concat") names.trainable.emplace_back("concat_score_weight");
  return names;
}

constexpr auto kLayers = std::to_array<Definition>({
    {"MultiHeadAttention GroupedQueryAttention GroupQueryAttention", attend_with_heads,
     "query value key query_mask value_mask key_mask attention_mask return_attention_scores training use_causal_mask "
     "num_heads|num_query_heads num_key_value_heads key_dim|head_dim value_dim use_bias use_gate output_shape "
     "attention_axes sliding_window flash_attention query_shape key_shape value_shape",
     kDropsMask, projection_weights},
    {"Attention AdditiveAttention", attend_directly,
     "inputs mask training return_attention_scores use_causal_mask causal use_scale score_mode", kDropsMask,
     score_weights},
});

}  // namespace

Definitions attention_layers() { return kLayers; }

}  // namespace stretto::keras
