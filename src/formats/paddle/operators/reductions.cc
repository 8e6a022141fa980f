// Reductions, running totals and ranking.
#include <array>
#include <cmath>

#include "formats/paddle/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

using op::ReduceFn;

bool keeps_axes(const Call& c) { return c.flag("keep_dim|keepdim|keepdims"); }

/// An empty list stands for all.
Ints axes_of(const Call& c, const Value* x) {
  Ints axes = c.integers("dim|axis");
  return axes.empty() || x->rank() == 0 || c.flag("reduce_all|asvector") ? iota(0, x->rank()) : axes;
}

Value* finish(Builder& b, const Call& c, Value* y, const Ints& axes) { return keeps_axes(c) ? y : b.squeeze(y, axes); }

template <ReduceFn Fn>
Items reduce(Builder& b, const Call& c) {
  return b.reduce(Fn, c.input("X"), axes_of(c, c.input("X")), keeps_axes(c));
}

template <ReduceFn Fn>
Items reduce_truths(Builder& b, const Call& c) {
  return b.reduce(Fn, b.cast(c.input("X"), DType::kBool), axes_of(c, c.input("X")), keeps_axes(c));
}

/// Whether a sum of small integers is an int64 depends on Paddle's version.
Value* summand(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const DType wide = c.declared_result().dtype == x->dtype() && x->dtype() != DType::kBool ? x->dtype() : DType::kI64;
  return b.cast(x, c.dtype("out_dtype|dtype", is_float(x->dtype()) ? x->dtype() : wide));
}

Items sum(Builder& b, const Call& c) {
  return b.reduce(ReduceFn::kSum, summand(b, c), axes_of(c, c.input("X")), keeps_axes(c));
}

Items log_of_sum(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const Ints axes = axes_of(c, x);
  return finish(b, c, b.cast(log_sum_exp(b, widen(b, x), axes), x->dtype()), axes);
}

Items norm(Builder& b, const Call& c) {
  Value* x = widen(b, c.input("X"));
  const Ints axes = axes_of(c, x);
  const double order = c.real("porder", 2);
  const auto total = [&](Value* y) { return b.reduce(ReduceFn::kSum, y, axes); };
  Value* y = std::isinf(order)
                 ? b.reduce(order > 0 ? ReduceFn::kMax : ReduceFn::kMin, b.unary(op::UnaryFn::kAbs, x), axes)
             : order == 0 ? total(b.cast(b.cast(x, DType::kBool), x->dtype()))
                          : p_norm(b, x, order, total);
  return finish(b, c, b.cast(y, c.input("X")->dtype()), axes);
}

template <bool Root>
Items spread(Builder& b, const Call& c) {
  Value* x = widen(b, c.input("X"));
  const Ints axes = axes_of(c, x);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x->size(axis);
  Value* samples = b.size(count, x->dtype());
  Value* y = b.mul(moments(b, x, axes).variance, b.div(samples, b.max(b.sub(samples, c.real("correction", 0)), 0)));
  return finish(b, c, b.cast(Root ? b.sqrt(y) : y, c.input("X")->dtype()), axes);
}

// ---- Along one axis ----

/// The operand and its axis, where `flatten` asks for all the elements as one line.
std::pair<Value*, int64_t> line_of(Builder& b, const Call& c, Value* x) {
  if (c.flag("flatten") || x->rank() == 0) return {merge_axes(b, x, 0, x->rank()), 0};
  return {x, normalize_axis(c.integer("axis|dim", -1), x->rank())};
}

template <ReduceFn Fn>
Items running(Builder& b, const Call& c) {
  const auto [x, axis] = line_of(b, c, c.input("X"));
  return cumulative(b, Fn, x, axis, c.flag("exclusive"), c.flag("reverse"));
}

template <bool Largest>
Items extreme_position(Builder& b, const Call& c) {
  const auto [x, axis] = line_of(b, c, c.input("X"));
  Value* y = b.cast(arg_extreme(b, x, axis, Largest), c.dtype("dtype", DType::kI64));
  if (!keeps_axes(c)) return b.squeeze(y, {axis});
  return c.flag("flatten") ? b.reshape(y, Shape(c.input("X")->rank(), 1)) : y;
}

Items ranked(Builder& b, Value* x, const op::TopK& choice) {
  const Values results = b.apply_all(choice, {x});
  return {results.begin(), results.end()};
}

Items top_k(Builder& b, const Call& c) {
  const auto [x, axis] = line_of(b, c, c.input("X"));
  return ranked(b, x, {b.read_sizes(c.scalar("K|k", DType::kI64, 1), true).at(0), axis, c.flag("largest", true)});
}

Items sort(Builder& b, const Call& c) {
  const auto [x, axis] = line_of(b, c, c.input("X"));
  return ranked(b, x, {x->size(axis), axis, c.flag("descending")});
}

Items distinct(Builder& b, const Call& c) {
  if (!c.flag("is_sorted") && c.is_legacy()) throw unsupported("only the sorted form is supported");
  Value* x = c.input("X");
  if (!c.has("axis")) x = merge_axes(b, x, 0, x->rank());
  const Unique found = unique(b, x, c.integer("axis", 0), true);
  const DType dtype = c.dtype("dtype", DType::kI64);
  return {found.values, b.cast(found.first_positions, dtype), b.cast(found.inverse, dtype),
          b.cast(found.counts, dtype)};
}

constexpr std::string_view kAlongAxes = "X axis -> Out";

constexpr auto kOperators = std::to_array<Operator>({
    {"arg_max", "argmax", kAlongAxes, extreme_position<true>},
    {"arg_min", "argmin", kAlongAxes, extreme_position<false>},
    {"argsort", "argsort", "X -> Out Indices", sort},
    {"cumprod", "cumprod", kAlongAxes, running<ReduceFn::kProd>},
    {"cumsum", "cumsum", kAlongAxes, running<ReduceFn::kSum>},
    {"logsumexp", "logsumexp", kAlongAxes, log_of_sum},
    {"p_norm frobenius_norm", "p_norm frobenius_norm", kAlongAxes, norm},
    {"reduce_all", "all", kAlongAxes, reduce_truths<ReduceFn::kMin>},
    {"reduce_any", "any", kAlongAxes, reduce_truths<ReduceFn::kMax>},
    {"reduce_max reduce_amax", "max amax", kAlongAxes, reduce<ReduceFn::kMax>},
    {"reduce_mean mean", "mean mean_all", kAlongAxes, reduce<ReduceFn::kMean>},
    {"reduce_min reduce_amin", "min amin", kAlongAxes, reduce<ReduceFn::kMin>},
    {"reduce_prod", "prod", kAlongAxes, reduce<ReduceFn::kProd>},
    {"reduce_sum", "sum", kAlongAxes, sum},
    {"", "std", kAlongAxes, spread<true>},
    {"top_k top_k_v2", "topk", "X K -> Out Indices", top_k},
    {"unique", "unique", "X -> Out Indices Index Counts", distinct},
    {"", "var variance", kAlongAxes, spread<false>},
});

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace stretto::paddle
