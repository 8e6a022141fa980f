#include "ir/composites/arithmetic.h"

#include <limits>

#include "base/error.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

using op::BinaryFn;
using op::ReduceFn;
using op::UnaryFn;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A bound as an attribute, if it is a constant that loses nothing that way.
std::optional<float> as_attribute(const Value* bound, float if_absent) {
  if (bound == nullptr) return if_absent;
  if (bound->constant() == nullptr || bound->constant()->count() != 1) return std::nullopt;
  const float value = bound->constant()->to_vector<float>()[0];
  return value == bound->constant()->to_vector<double>()[0] ? std::optional(value) : std::nullopt;
}

}  // namespace

Value* widen(Builder& b, Value* x) { return x != nullptr && is_half(x->dtype()) ? b.cast(x, DType::kF32) : x; }

Value* to_real(Builder& b, Value* x) { return is_float(x->dtype()) ? widen(b, x) : b.cast(x, DType::kF64); }

Value* clamp(Builder& b, Value* x, Value* low, Value* high) {
  const std::optional<float> fixed_low = as_attribute(low, -kInfinity);
  const std::optional<float> fixed_high = as_attribute(high, kInfinity);
  if (is_float(x->dtype()) && fixed_low && fixed_high && !known_sizes(x)) {
    return b.unary({UnaryFn::kClamp, *fixed_low, *fixed_high}, x);
  }
  if (low != nullptr) x = b.max(x, low);
  return high != nullptr ? b.min(x, high) : x;
}

Value* relu(Builder& b, Value* x) { return is_float(x->dtype()) ? b.unary(op::kRelu, x) : b.max(x, 0); }

Value* power(Builder& b, Value* base, Value* exponent) {
  DType common = base->dtype();
  if (exponent->dtype() != common && common != DType::kF32) {
    common = is_half(common)                                   ? DType::kF32
             : is_float(common) || is_float(exponent->dtype()) ? DType::kF64
                                                               : DType::kI64;
  }
  return b.cast(b.binary(BinaryFn::kPow, b.cast(base, common), b.cast(exponent, common)), base->dtype());
}

Value* scaled(Builder& b, Value* x, double factor) {
  if (factor == 1) return x;
  if (is_float(x->dtype()) || factor == std::floor(factor)) return b.mul(x, factor);
  return b.cast(b.mul(to_real(b, x), factor), x->dtype());
}

Value* is_finite(Builder& b, Value* x) { return b.less(b.unary(UnaryFn::kAbs, x), kInfinity); }

Value* saturate(Builder& b, Value* x, DType integer_type) {
  if (!is_integer(integer_type)) throw invalid("expected an integer type, not {}", name(integer_type));
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(integer_type)));
  const double least = is_unsigned(integer_type) ? 0 : -count / 2;
  if (size_of(integer_type) > 2) x = b.cast(x, DType::kF64);  // A float32 cannot hold the greatest int32.
  return b.cast(clamp(b, x, b.scalar(x, least), b.scalar(x, least + count - 1)), integer_type);
}

// Both divide out the error made in rounding to a number near 1, which is Kahan's way.

Value* log1p(Builder& b, Value* x) {
  Value* sum = b.add(x, 1);
  Value* kept = b.sub(sum, 1);
  Value* corrected = b.select(b.equal(kept, x), b.log(sum), b.mul(b.log(sum), b.div(x, kept)));
  return b.select(b.equal(kept, 0), x, corrected);
}

Value* expm1(Builder& b, Value* x) {
  Value* grown = b.exp(x);
  Value* plain = b.sub(grown, 1);
  Value* corrected = b.select(b.equal(plain, 0), x, b.mul(plain, b.div(x, b.log(grown))));
  return b.select(b.less(b.unary(UnaryFn::kAbs, x), 1), corrected, plain);
}

Value* log_sum_exp(Builder& b, Value* x, const Ints& axes) {
  Value* greatest = b.reduce(ReduceFn::kMax, x, axes);
  Value* shift = b.select(is_finite(b, greatest), greatest, b.scalar(x, 0));
  return b.add(b.log(b.reduce(ReduceFn::kSum, b.exp(b.sub(x, shift)), axes)), shift);
}

Value* running_log_sum_exp(Builder& b, Value* x, int64_t axis) {
  // No one shift suits every prefix, so each step has its own.
  Value* rows = b.move_axis(x, axis, 0);
  const auto step = [&](Builder& in, const Capture& capture, Value* index, const Values& total) {
    Value* pair = stack(in, {total[0], in.gather(capture(rows), index, 0)}, 0);
    Value* next = in.squeeze(log_sum_exp(in, pair, {0}), {0});
    return Iteration{{next}, {next}};
  };
  Value* nothing = b.full(x->dtype(), sizes_between(rows, 1, rows->rank()), -kInfinity);
  return b.move_axis(loop(b, b.size(rows->size(0)), nullptr, {nothing}, step).items[0], 0, axis);
}

Value* p_norm(Builder& b, Value* x, double p, const std::function<Value*(Value*)>& sum) {
  if (!(p > 0)) throw invalid("there is no norm for p = {}", p);
  if (p == 1) return sum(b.unary(UnaryFn::kAbs, x));
  if (p == 2) return b.sqrt(sum(b.mul(x, x)));
  return b.binary(BinaryFn::kPow, sum(b.binary(BinaryFn::kPow, b.unary(UnaryFn::kAbs, x), p)), 1 / p);
}

Value* cumulative(Builder& b, ReduceFn fn, Value* x, int64_t axis, bool exclusive, bool reverse) {
  if (reverse) return flip(b, cumulative(b, fn, flip(b, x, axis), axis, exclusive, false), axis);
  if (exclusive) {
    Value* neutral = b.scalar(x, fn == ReduceFn::kProd ? 1 : 0);
    x = b.slice(pad_axis(b, x, axis, 1, 0, neutral), axis, 0, x->size(axis));
  }
  return b.apply(op::Cumulative{fn, normalize_axis(axis, x->rank())}, {x});
}

}  // namespace stretto
