// Sums, extremes, moments and running totals along axes, and the softmax.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::ReduceFn;

Value* reduced(Builder& b, const Call& c, ReduceFn fn, Value* x) {
  const Ints axes = reduced_axes(c, x->rank());
  return finish_reduction(b, c, b.reduce(fn, x, axes), axes);
}

/// Integers and bools add up in int64.
Value* summand(const Call& c) {
  const DType own = c.tensor(0).dtype();
  return c.operand(0, c.dtype_or(is_float(own) ? own : DType::kI64));
}

template <ReduceFn Fn>
Result total(Builder& b, const Call& c) {
  Value* x = summand(c);
  return reduced(b, c, x->dtype() != DType::kBool ? Fn : Fn == ReduceFn::kProd ? ReduceFn::kMin : ReduceFn::kMax, x);
}

Result sum_ignoring_nan(Builder& b, const Call& c) {
  Value* x = summand(c);
  return reduced(b, c, ReduceFn::kSum, b.select(b.is_nan(x), b.scalar(x, 0), x));
}

Result mean_ignoring_nan(Builder& b, const Call& c) {
  Value* x = summand(c);
  return b.div(sum_ignoring_nan(b, c).values[0], reduced(b, c, ReduceFn::kSum, b.cast(b.equal(x, x), x->dtype())));
}

Result count_nonzero(Builder& b, const Call& c) {
  return reduced(b, c, ReduceFn::kSum, b.cast(c.operand(0, DType::kBool), DType::kI64));
}

template <ReduceFn Fn>
Result extreme(Builder& b, const Call& c) {
  return reduced(b, c, Fn, c.value(0));
}

Result both_extremes(Builder& b, const Call& c) {
  return Values{reduced(b, c, ReduceFn::kMin, c.value(0)), reduced(b, c, ReduceFn::kMax, c.value(0))};
}

template <ReduceFn Fn>
Result truth(Builder& b, const Call& c) {
  Value* x = c.operand(0, DType::kBool);
  // Here alone, an empty list of axes means none.
  const bool is_idle = c.has("dim") && c.sizes("dim").empty();
  return b.cast(is_idle ? x : reduced(b, c, Fn, x), c.tensor(0).dtype() == DType::kU8 ? DType::kU8 : DType::kBool);
}

/// A NaN wins either way, so the least is found as the greatest of the negatives.
Value* extreme_position(Builder& b, Value* x, int64_t axis, bool largest) {
  const bool negates = !largest && is_float(x->dtype());
  return arg_extreme(b, negates ? negate(b, x) : x, axis, largest || negates);
}

template <bool Largest>
Result position_of_extreme(Builder& b, const Call& c) {
  Value* x = c.value(0);
  if (c.has("dim") && x->rank() > 0) {
    const int64_t axis = c.axis("dim", x->rank());
    return finish_reduction(b, c, extreme_position(b, x, axis, Largest), {axis});
  }
  Value* position = extreme_position(b, b.reshape(x, {product(x->shape())}), 0, Largest);
  return b.reshape(position, Shape(c.flag("keepdim") ? x->rank() : 0, 1));
}

template <bool Largest>
Result extreme_and_position(Builder& b, const Call& c) {
  return Values{reduced(b, c, Largest ? ReduceFn::kMax : ReduceFn::kMin, c.value(0)),
                position_of_extreme<Largest>(b, c).values[0]};
}

Result log_sum_of_exp(Builder& b, const Call& c) {
  Value* x = as_float(b, c.value(0));
  const Ints axes = reduced_axes(c, x->rank());
  return finish_reduction(b, c, b.cast(log_sum_exp(b, widen(b, x), axes), x->dtype()), axes);
}

template <bool Root, bool WithMean>
Result spread(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Ints axes = reduced_axes(c, x->rank());
  const double correction = c.has("correction") ? c.real("correction") : c.has("unbiased") ? c.real("unbiased") : 1;
  auto [mean, variance] = moments(b, widen(b, x), axes);
  if (correction != 0) {
    Value* count = b.size(product(permute(x->shape(), axes)), variance->dtype());
    variance = b.mul(variance, b.div(count, b.max(b.sub(count, correction), 0)));
  }
  const auto finish = [&](Value* y) { return finish_reduction(b, c, b.cast(y, x->dtype()), axes); };
  Value* result = finish(Root ? b.sqrt(variance) : variance);
  return WithMean ? Values{result, finish(mean)} : Values{result};
}

Result primitive_variance(Builder& /*b*/, const Call& c) {
  return call_operator(c.memory(), "aten::var", {{c.item(0), c.item("dims")}, {{"correction", c.item("correction")}}},
                       {});
}

template <ReduceFn Fn>
Result running_total(Builder& b, const Call& c) {
  Value* x = summand(c);
  return x->rank() == 0 ? x : cumulative(b, Fn, x, c.integer("dim"), false, false);
}

Result running_log_sum(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return x->rank() == 0 ? x : running_log_sum_exp(b, x, c.integer("dim"));
}

/// Each round compares every element with the best of as many again before it. The last of equals wins.
template <bool Largest>
Result running_extreme(Builder& b, const Call& c) {
  Value* x = at_least_vector(b, c.value(0));
  const int64_t axis = c.axis("dim", x->rank());
  const Dim size = x->size(axis);
  Value* places = b.expand(positions(b, size, axis, x->rank()), x->shape());
  for (int64_t gap = 1; gap < kMaxSize && b.assume_constant(is_less(gap, size), "the length") != 0; gap *= 2) {
    Value* sources = b.max(b.sub(b.iota(size), b.size(gap)), 0);
    Value* earlier = b.gather(x, sources, axis);
    Value* stays = b.max(Largest ? b.less_equal(earlier, x) : b.less_equal(x, earlier), b.is_nan(x));
    x = b.select(stays, x, earlier);
    places = b.select(stays, places, b.gather(places, sources, axis));
  }
  return Values{b.reshape(x, c.tensor(0).shape()), b.reshape(places, c.tensor(0).shape())};
}

Result differences(Builder& b, const Call& c) {
  const int64_t axis = c.integer("dim");
  Values parts{c.optional("prepend"), c.value(0), c.optional("append")};
  std::erase(parts, nullptr);
  Value* x = b.concat(promote_all(b, std::move(parts)), axis);
  if (c.integer("n") > kMaxParts) throw over_limit("differences of order {} are too many", c.integer("n"));
  for (int64_t order = c.integer("n"); order > 0; --order) {
    const op::BinaryFn fn = x->dtype() == DType::kBool ? op::BinaryFn::kXor : op::BinaryFn::kSub;
    const Dim size = max(x->size(axis) - 1, 0);
    x = b.binary(fn, b.slice(x, axis, min(x->size(axis), 1), size), b.slice(x, axis, 0, size));
  }
  return x;
}

template <bool Log>
Result softmax(Builder& b, const Call& c) {
  Value* x = c.operand(0, c.flag("half_to_float") ? DType::kF32 : c.dtype_or(c.tensor(0).dtype()));
  return b.reshape(b.softmax(at_least_vector(b, x), c.integer("dim"), Log), x->shape());
}

/// A row that is all minus infinity gives zeros.
Result safe_softmax(Builder& b, const Call& c) {
  Value* y = softmax<false>(b, c).values[0];
  if (y->rank() == 0) return y;
  Value* is_blind = b.reduce(ReduceFn::kMin, b.equal(c.value(0), -kInfinity), {c.integer("dim")});
  return b.select(is_blind, b.scalar(y, 0), y);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"sum(Tensor self, int[1]? dim=None, bool keepdim=False, int? dtype=None)", total<ReduceFn::kSum>},
    {"mean(Tensor self, int[1]? dim=None, bool keepdim=False, int? dtype=None)", total<ReduceFn::kMean>},
    {"prod(Tensor self, int? dim=None, bool keepdim=False, int? dtype=None)", total<ReduceFn::kProd>},
    {"nansum(Tensor self, int[1]? dim=None, bool keepdim=False, int? dtype=None)", sum_ignoring_nan},
    {"nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, int? dtype=None)", mean_ignoring_nan},
    {"count_nonzero(Tensor self, int[1]? dim=None)", count_nonzero},
    {"max(Tensor self)", extreme<ReduceFn::kMax>},
    {"min(Tensor self)", extreme<ReduceFn::kMin>},
    {"max(Tensor self, int dim, bool keepdim=False)", extreme_and_position<true>},
    {"min(Tensor self, int dim, bool keepdim=False)", extreme_and_position<false>},
    {"amax(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<ReduceFn::kMax>},
    {"amin(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<ReduceFn::kMin>},
    {"aminmax(Tensor self, int? dim=None, bool keepdim=False)", both_extremes},
    {"argmax(Tensor self, int? dim=None, bool keepdim=False)", position_of_extreme<true>},
    {"argmin(Tensor self, int? dim=None, bool keepdim=False)", position_of_extreme<false>},
    {"all|_is_all_true(Tensor self, int[1]? dim=None, bool keepdim=False)", truth<ReduceFn::kMin>},
    {"any|_is_any_true(Tensor self, int[1]? dim=None, bool keepdim=False)", truth<ReduceFn::kMax>},
    {"logsumexp|special_logsumexp(Tensor self, int[1] dim, bool keepdim=False)", log_sum_of_exp},
    {"var(Tensor self, bool unbiased)", spread<false, false>},
    {"var(Tensor self, int[1]? dim=None, bool? unbiased=None, bool keepdim=False, Scalar? correction=None)",
     spread<false, false>},
    {"std(Tensor self, bool unbiased)", spread<true, false>},
    {"std(Tensor self, int[1]? dim=None, bool? unbiased=None, bool keepdim=False, Scalar? correction=None)",
     spread<true, false>},
    {"var_mean(Tensor self, bool unbiased)", spread<false, true>},
    {"var_mean(Tensor self, int[1]? dim=None, bool? unbiased=None, bool keepdim=False, Scalar? correction=None)",
     spread<false, true>},
    {"std_mean(Tensor self, bool unbiased)", spread<true, true>},
    {"std_mean(Tensor self, int[1]? dim=None, bool? unbiased=None, bool keepdim=False, Scalar? correction=None)",
     spread<true, true>},
    {"prims::var(Tensor inp, int[]? dims, float? correction=1.0)", primitive_variance},
    {"cumsum(Tensor self, int dim, int? dtype=None)", running_total<ReduceFn::kSum>},
    {"cumprod(Tensor self, int dim, int? dtype=None)", running_total<ReduceFn::kProd>},
    {"cummax(Tensor self, int dim)", running_extreme<true>},
    {"cummin(Tensor self, int dim)", running_extreme<false>},
    {"logcumsumexp(Tensor self, int dim)", running_log_sum},
    {"diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)", differences},
    {"softmax|special_softmax(Tensor self, int dim, int? dtype=None)", softmax<false>},
    {"log_softmax|special_log_softmax(Tensor self, int dim, int? dtype=None)", softmax<true>},
    {"_softmax(Tensor self, int dim, bool half_to_float)", softmax<false>},
    {"_log_softmax(Tensor self, int dim, bool half_to_float)", softmax<true>},
    {"_safe_softmax(Tensor self, int dim, int? dtype=None)", safe_softmax},
});

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace stretto::torch
