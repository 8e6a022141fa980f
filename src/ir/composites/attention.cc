#include "ir/composites/attention.h"

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

Ints head_swap() { return {0, 2, 1, 3}; }

/// What x is the `swap_heads` of, if anything.
Value* unswapped(const Value* x) {
  const auto* transpose = x->producer() != nullptr ? x->producer()->as<op::Transpose>() : nullptr;
  return transpose != nullptr && transpose->order == head_swap() ? x->producer()->input(0) : nullptr;
}

float scale_for(Builder& b, const Value* q, std::optional<float> given) {
  if (given) return *given;
  return static_cast<float>(1 / std::sqrt(static_cast<double>(b.assume_constant(q->size(-1), "the size of a head"))));
}

/// The products of each head of x with the matrix that its group shares.
Value* multiply_groups(Builder& b, Value* x, Value* shared, bool transposed) {
  Value* grouped = split_axis(b, x, 1, {shared->size(1), floor_div(x->size(1), shared->size(1))});
  Value* y = b.apply(op::MatMul{transposed}, {grouped, b.unsqueeze(b.cast(shared, x->dtype()), {2})});
  return b.reshape(y, {y->size(0), x->size(1), y->size(3), y->size(4)});
}

}  // namespace

Value* split_heads(Builder& b, Value* x, int64_t heads) {
  if (x->rank() != 3 || heads < 1) throw invalid("cannot divide {} among {} heads", to_string(x->shape()), heads);
  return split_axis(b, x, 2, {heads, floor_div(x->size(2), heads)});
}

Value* merge_heads(Builder& b, Value* x) { return merge_axes(b, x, 2, 4); }

Value* swap_heads(Builder& b, Value* x) {
  Value* original = unswapped(x);
  return original != nullptr ? original : b.transpose(x, head_swap());
}

Value* key_distances(Builder& b, const Dim& queries, const Dim& keys, Value* past) {
  return b.sub(b.add(align_to_axis(b, past, 0, 4), positions(b, queries, 2, 4)), b.iota(keys));
}

Value* leading_keys(Builder& b, Value* counts, const Dim& keys) {
  return b.less(b.iota(keys), align_to_axis(b, b.cast(counts, DType::kI64), 0, 4));
}

void ScoreBias::add(Value* bias) {
  if (bias == nullptr) return;
  bias = b_.cast(bias, dtype_);
  total_ = total_ != nullptr ? b_.add(total_, bias) : bias;
}

void ScoreBias::allow(Value* allowed, double penalty) {
  add(b_.select(allowed, b_.scalar(dtype_, 0), b_.scalar(dtype_, penalty)));
}

Value* attend(Builder& b, Value* q, Value* k, Value* v, const AttentionOptions& options) {
  if (options.softcap > 0 || options.sink != nullptr || v->dtype() != q->dtype()) {
    return attend_in_steps(b, q, k, v, options).result;
  }
  const bool heads_first = unswapped(k) == nullptr || unswapped(v) == nullptr;
  return b.apply(op::Attention{scale_for(b, q, options.scale), heads_first, options.bias != nullptr},
                 {q, heads_first ? k : unswapped(k), heads_first ? v : unswapped(v), options.bias});
}

AttentionSteps attend_in_steps(Builder& b, Value* q, Value* k, Value* v, const AttentionOptions& options) {
  AttentionSteps steps{};
  steps.scores = score_keys(b, q, k, options.scale);
  const float cap = options.softcap;
  steps.capped = cap > 0 ? b.mul(b.unary(op::UnaryFn::kTanh, b.div(steps.scores, cap)), cap) : steps.scores;
  steps.biased = options.bias != nullptr ? b.add(steps.capped, widen(b, options.bias)) : steps.capped;

  Value* contenders = steps.biased;
  if (options.sink != nullptr) {
    Value* sink = align_to_axis(b, b.cast(options.sink, contenders->dtype()), 1, 4);
    contenders = b.concat({contenders, b.expand(sink, joined(sizes_between(contenders, 0, 3), {1}))}, -1);
  }
  Value* is_blind = b.equal(b.reduce(op::ReduceFn::kMax, contenders, {-1}), -std::numeric_limits<double>::infinity());
  Value* weights = b.slice(b.softmax(contenders, -1), -1, 0, steps.biased->size(-1));
  steps.weights = b.select(is_blind, b.scalar(weights, 0), weights);
  steps.result = weigh_values(b, steps.weights, v);
  for (Value** step : {&steps.scores, &steps.capped, &steps.biased, &steps.weights, &steps.result}) {
    *step = b.cast(*step, q->dtype());
  }
  return steps;
}

Value* score_keys(Builder& b, Value* q, Value* k, std::optional<float> scale) {
  return b.mul(multiply_groups(b, widen(b, swap_heads(b, q)), k, true), scale_for(b, q, scale));
}

Value* weigh_values(Builder& b, Value* weights, Value* v) {
  return swap_heads(b, multiply_groups(b, weights, v, false));
}

Value* rotate_pairs(Builder& b, Value* x, Value* cos, Value* sin, bool interleaved) {
  const Dim pairs = cos->size(-1);
  cos = b.unsqueeze(widen(b, cos), {-2});
  sin = b.unsqueeze(widen(b, sin), {-2});
  const int64_t step = interleaved ? 2 : 1;
  Value* first = widen(b, b.slice(x, -1, 0, pairs, step));
  Value* second = widen(b, b.slice(x, -1, interleaved ? 1 : pairs, pairs, step));
  const Values turned{b.sub(b.mul(first, cos), b.mul(second, sin)), b.add(b.mul(first, sin), b.mul(second, cos))};
  Value* y = b.cast(interleaved ? merge_axes(b, stack(b, turned, -1), 3, 5) : b.concat(turned, -1), x->dtype());
  const Dim rest = x->size(-1) - pairs * 2;
  return rest == 0 ? y : b.concat({y, b.slice(x, -1, pairs * 2, rest)}, -1);
}

}  // namespace stretto
