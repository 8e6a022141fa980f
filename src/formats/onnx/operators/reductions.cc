// Reductions, running totals, softmax, and the losses that models also compute outside training.
#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

using op::ReduceFn;

/// Leaves size 1 along the axes.
using Reduction = Value* (*)(Builder&, Value*, const Ints&);

template <ReduceFn Fn>
Value* plain(Builder& b, Value* x, const Ints& axes) {
  return b.reduce(Fn, x, axes);
}

Value* sum_of_magnitudes(Builder& b, Value* x, const Ints& axes) {
  return b.reduce(ReduceFn::kSum, b.unary(op::UnaryFn::kAbs, x), axes);
}

Value* sum_of_squares(Builder& b, Value* x, const Ints& axes) {
  x = widen(b, x);
  return b.reduce(ReduceFn::kSum, b.mul(x, x), axes);
}

Value* length(Builder& b, Value* x, const Ints& axes) { return b.sqrt(sum_of_squares(b, to_real(b, x), axes)); }
Value* log_of_sum(Builder& b, Value* x, const Ints& axes) {
  return b.log(b.reduce(ReduceFn::kSum, to_real(b, x), axes));
}
Value* log_of_exponentials(Builder& b, Value* x, const Ints& axes) { return log_sum_exp(b, to_real(b, x), axes); }

template <Reduction Apply>
Items reduce(Builder& b, const Call& node) {
  Value* x = node.input(0);
  Ints axes = node.fixed_integers("axes", 1).value_or(Ints());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = iota(0, x->rank());
  Value* y = b.cast(Apply(b, x, axes), x->dtype());
  return node.flag("keepdims", true) ? y : b.squeeze(y, axes);
}

template <ReduceFn Fn>
Items accumulate(Builder& b, const Call& node) {
  const int64_t axis = b.assume_constant(node.scalar(1), "the axis").to_vector<int64_t>()[0];
  return cumulative(b, Fn, node.input(0), axis, node.flag("exclusive"), node.flag("reverse"));
}

Items running_total_of_logs(Builder& b, const Call& node) {
  return b.cast(running_log_sum_exp(b, widen(b, node.input(0)), node.integer("axis", 0)), node.input(0)->dtype());
}

Value* softmax(Builder& b, Value* x, int64_t axis) { return b.softmax(x, axis); }
Value* log_softmax(Builder& b, Value* x, int64_t axis) { return b.softmax(x, axis, true); }

Value* hardmax(Builder& b, Value* x, int64_t axis) {
  return b.cast(b.equal(arg_extreme(b, x, axis, true), positions(b, x->size(axis), axis, x->rank())), x->dtype());
}

/// Before opset 13, these work on the axis and all those after it as one.
template <Value* (*Apply)(Builder&, Value*, int64_t)>
Items along_axis(Builder& b, const Call& node) {
  Value* x = node.input(0);
  if (node.opset() >= 13) return Apply(b, x, node.integer("axis", -1));
  const int64_t axis = normalize_axis(node.integer("axis", x->rank() > 1 ? 1 : 0), x->rank());
  return b.reshape(Apply(b, merge_axes(b, x, axis, x->rank()), -1), x->shape());
}

/// The loss for log-probabilities [N, C, ...], with the labels and class weights of the node.
Value* likelihood_loss(Builder& b, const Call& node, Value* log_probabilities) {
  Value* labels = b.cast(node.input(1), DType::kI64);
  Value* ignored = node.has("ignore_index") ? b.equal(labels, b.size(node.integer("ignore_index")))
                                            : b.full(DType::kBool, labels->shape(), 0);
  labels = b.select(ignored, b.size(0), labels);
  Value* picked = b.squeeze(b.apply(op::GatherElements{1}, {log_probabilities, b.unsqueeze(labels, {1})}), {1});
  Value* weights = node.optional(2) != nullptr ? b.gather(widen(b, node.input(2)), labels, 0) : b.scalar(picked, 1);
  const auto counted = [&](Value* x) { return b.select(ignored, b.scalar(x, 0), x); };
  const auto total = [&](Value* x) { return b.reduce(ReduceFn::kSum, x, iota(0, x->rank()), false); };
  Value* loss = counted(b.mul(b.unary(op::UnaryFn::kNeg, picked), weights));

  enum class Summary { kMean, kSum, kNone };
  const auto summary =
      node.choice<Summary>("reduction", {{"mean", Summary::kMean}, {"sum", Summary::kSum}, {"none", Summary::kNone}});
  if (summary != Summary::kNone) loss = total(loss);
  if (summary == Summary::kMean) loss = b.div(loss, total(counted(weights)));
  return b.cast(loss, node.input(0)->dtype());
}

Items negative_log_likelihood(Builder& b, const Call& node) {
  return likelihood_loss(b, node, widen(b, node.input(0)));
}

Items cross_entropy(Builder& b, const Call& node) {
  Value* log_probabilities = log_softmax(b, widen(b, node.input(0)), 1);
  return {likelihood_loss(b, node, log_probabilities), b.cast(log_probabilities, node.input(0)->dtype())};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CumProd", accumulate<ReduceFn::kProd>},
    {"CumSum", accumulate<ReduceFn::kSum>},
    {"Hardmax", along_axis<hardmax>},
    {"LogCumSumExp", running_total_of_logs},
    {"LogSoftmax", along_axis<log_softmax>},
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"ReduceL1", reduce<sum_of_magnitudes>},
    {"ReduceL2", reduce<length>},
    {"ReduceLogSum", reduce<log_of_sum>},
    {"ReduceLogSumExp", reduce<log_of_exponentials>},
    {"ReduceMax", reduce<plain<ReduceFn::kMax>>},
    {"ReduceMean", reduce<plain<ReduceFn::kMean>>},
    {"ReduceMin", reduce<plain<ReduceFn::kMin>>},
    {"ReduceProd", reduce<plain<ReduceFn::kProd>>},
    {"ReduceSum", reduce<plain<ReduceFn::kSum>>},
    {"ReduceSumSquare", reduce<sum_of_squares>},
    {"Softmax", along_axis<softmax>},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
});

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace stretto::onnx
