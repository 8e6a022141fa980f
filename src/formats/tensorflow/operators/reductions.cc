// Operators that work along axes.
#include <algorithm>
#include <array>

#include "formats/tensorflow/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::ReduceFn;

/// Along the axes of input 1, which older versions allowed to repeat.
Value* reduce_as_asked(Builder& b, const Call& node, ReduceFn fn, Value* x) {
  Ints axes = node.fixed_integers(1);
  for (int64_t& axis : axes) axis = normalize_axis(axis, x->rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return b.reduce(fn, x, axes, node.flag("keep_dims"));
}

template <ReduceFn kFn>
Items reduce(Builder& b, const Call& node) {
  return reduce_as_asked(b, node, kFn, node.input(0));
}

Items euclidean_norm(Builder& b, const Call& node) {
  const auto sum = [&](Value* x) { return reduce_as_asked(b, node, ReduceFn::kSum, x); };
  return b.cast(p_norm(b, to_real(b, node.input(0)), 2, sum), node.input(0)->dtype());
}

Items l2_loss(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return b.mul(b.reduce(ReduceFn::kSum, b.mul(x, x), iota(0, x->rank()), false), 0.5);
}

template <bool kLargest>
Items arg_reduce(Builder& b, const Call& node) {
  const int64_t axis = node.fixed_integer(1);
  Value* x = node.input(0)->dtype() == DType::kBool ? b.cast(node.input(0), DType::kU8) : node.input(0);
  return b.cast(b.squeeze(arg_extreme(b, x, axis, kLargest), {axis}), node.dtype("output_type", DType::kI64));
}

template <ReduceFn kFn>
Items running(Builder& b, const Call& node) {
  return cumulative(b, kFn, node.input(0), node.fixed_integer(1), node.flag("exclusive"), node.flag("reverse"));
}

Items top_k(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Dim k = node.kind() == "TopK" ? node.integer("k") : node.size(1);
  const Values best = b.apply_all(op::TopK{k, normalize_axis(-1, x->rank())}, {x});
  return {best[0], b.cast(best[1], node.dtype("index_type", DType::kI32))};
}

Items nth_element(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Dim n = node.size(1);
  return slice_at(b, b.apply(op::TopK{n + 1, normalize_axis(-1, x->rank()), node.flag("reverse")}, {x}), -1, n);
}

/// A target that ties with the last of the best counts, and one that is out of range or has no finite row does not.
Items in_top_k(Builder& b, const Call& node) {
  Value* scores = node.input(0, 2);
  Value* targets = b.cast(node.indices(1), DType::kI64);
  Value* valid = b.max(b.min(targets, b.size(scores->size(1) - 1)), 0);
  Value* own = b.apply(op::GatherElements{1}, {scores, b.unsqueeze(valid, {1})});
  Value* better = b.reduce(ReduceFn::kSum, b.cast(b.less(own, scores), DType::kI64), {1}, false);
  Value* k = node.kind() == "InTopK" ? b.size(node.integer("k")) : b.cast(node.scalar(2), DType::kI64);
  Value* is_sound = b.min(b.reduce(ReduceFn::kMin, is_finite(b, scores), {1}, false), b.equal(valid, targets));
  return b.min(is_sound, b.less(better, k));
}

Items distinct(Builder& b, const Call& node) {
  const Ints axes = node.input_count() > 1 ? node.fixed_integers(1) : Ints();
  const Unique found = axes.empty() ? unique(b, node.input(0, 1), 0, false) : unique(b, node.input(0), axes[0], false);
  const DType dtype = node.dtype("out_idx", DType::kI32);
  return {found.values, b.cast(found.inverse, dtype), b.cast(found.counts, dtype)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"All", reduce<ReduceFn::kMin>},
    {"Any", reduce<ReduceFn::kMax>},
    {"ArgMax", arg_reduce<true>},
    {"ArgMin", arg_reduce<false>},
    {"Cumprod", running<ReduceFn::kProd>},
    {"Cumsum", running<ReduceFn::kSum>},
    {"EuclideanNorm", euclidean_norm},
    {"InTopK", in_top_k},
    {"InTopKV2", in_top_k},
    {"L2Loss", l2_loss},
    {"LogSoftmax", [](Builder& b, const Call& n) -> Items { return b.softmax(n.input(0), -1, true); }},
    {"Max", reduce<ReduceFn::kMax>},
    {"Mean", reduce<ReduceFn::kMean>},
    {"Min", reduce<ReduceFn::kMin>},
    {"NthElement", nth_element},
    {"Prod", reduce<ReduceFn::kProd>},
    {"Softmax", [](Builder& b, const Call& n) -> Items { return b.softmax(n.input(0), -1); }},
    {"Sum", reduce<ReduceFn::kSum>},
    {"TopK", top_k},
    {"TopKV2", top_k},
    {"Unique", distinct},
    {"UniqueV2", distinct},
    {"UniqueWithCounts", distinct},
    {"UniqueWithCountsV2", distinct},
});

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace stretto::tensorflow
