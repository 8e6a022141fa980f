// Functions of one tensor's elements.
#include <array>
#include <limits>
#include <numbers>

#include "base/text.h"
#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

using op::UnaryFn;

template <UnaryFn Fn>
Items unary(Builder& b, const Call& c) {
  return b.unary(Fn, c.input("X"));
}

/// Paddle's functions of real numbers make float32 of integers.
Value* real_input(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return is_float(x->dtype()) ? x : b.cast(x, DType::kF32);
}

template <UnaryFn Fn>
Items real(Builder& b, const Call& c) {
  return b.unary(Fn, real_input(b, c));
}

/// For a formula of several steps, which is computed in at least 32 bits.
template <Value* (*Formula)(Builder&, const Call&, Value*)>
Items formula(Builder& b, const Call& c) {
  Value* x = real_input(b, c);
  return b.cast(Formula(b, c, widen(b, x)), x->dtype());
}

Value* magnitude(Builder& b, Value* x) { return b.unary(UnaryFn::kAbs, x); }

// ---- Rounding and tests ----

template <UnaryFn Fn>
Items to_whole(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return is_float(x->dtype()) ? b.unary(Fn, x) : x;
}

Value* truncated(Builder& b, Value* x) { return b.sub(x, b.binary(op::BinaryFn::kRem, x, 1)); }

Items truncate(Builder& b, const Call& c) {
  Value* x = c.input("X");
  return is_float(x->dtype()) ? b.select(is_finite(b, x), truncated(b, x), x) : x;
}

/// Ties go away from 0 in Paddle 2, and to the even number in Paddle 3.
Value* round(Builder& b, const Call& c, Value* x) {
  if (c.is_legacy()) {
    Value* is_tie = b.equal(magnitude(b, b.sub(x, truncated(b, x))), 0.5);
    return b.select(is_tie, b.add(x, b.mul(b.unary(UnaryFn::kSign, x), 0.5)), b.unary(UnaryFn::kRound, x));
  }
  const double factor = std::pow(10.0, c.integer("decimals", 0));
  return scaled(b, b.unary(UnaryFn::kRound, scaled(b, x, factor)), 1 / factor);
}

Items is_nan(Builder& b, const Call& c) { return b.is_nan(c.input("X")); }
Items finite(Builder& b, const Call& c) { return is_finite(b, real_input(b, c)); }

Items is_infinite(Builder& b, const Call& c) {
  return b.equal(magnitude(b, real_input(b, c)), std::numeric_limits<double>::infinity());
}

// ---- Powers and logarithms ----

Items square(Builder& b, const Call& c) { return b.mul(c.input("X"), c.input("X")); }
Value* inverse_root(Builder& b, const Call& /*c*/, Value* x) { return b.div(1, b.sqrt(x)); }
Value* log2(Builder& b, const Call& /*c*/, Value* x) { return b.mul(b.log(x), std::numbers::log2e); }
Value* log10(Builder& b, const Call& /*c*/, Value* x) { return b.mul(b.log(x), std::numbers::log10e); }
Value* log_one_plus(Builder& b, const Call& /*c*/, Value* x) { return log1p(b, x); }
Value* exp_minus_one(Builder& b, const Call& /*c*/, Value* x) { return expm1(b, x); }

Value* logit(Builder& b, const Call& c, Value* x) {
  const float margin = c.real("eps", 1e-6F);
  if (margin != 0) x = b.unary({UnaryFn::kClamp, margin, 1 - margin}, x);
  return b.log(b.div(x, b.sub(1, x)));
}

// ---- Activations ----

Items rectify(Builder& b, const Call& c) { return relu(b, c.input("X")); }
Items relu6(Builder& b, const Call& c) { return b.unary({UnaryFn::kClamp, 0, c.real("threshold", 6)}, c.input("X")); }
Items elu(Builder& b, const Call& c) { return b.unary({UnaryFn::kElu, c.real("alpha", 1)}, c.input("X")); }

Items hard_tanh(Builder& b, const Call& c) {
  return b.unary({UnaryFn::kClamp, c.real("t_min", 0), c.real("t_max", 24)}, c.input("X"));
}

Items leaky_relu(Builder& b, const Call& c) {
  return b.unary({UnaryFn::kLeakyRelu, c.real("alpha|negative_slope", 0.02F)}, c.input("X"));
}

Items hard_sigmoid(Builder& b, const Call& c) {
  return b.unary({UnaryFn::kHardSigmoid, c.real("slope", 0.2F), c.real("offset", 0.5F)}, c.input("X"));
}

Items gelu(Builder& b, const Call& c) {
  return b.unary(c.flag("approximate") ? UnaryFn::kGeluTanh : UnaryFn::kGelu, c.input("X"));
}

Items prelu(Builder& b, const Call& c) {
  Value* x = c.input("X");
  Value* slopes = c.input("Alpha");
  enum class Mode { kAll, kChannel, kElement };
  switch (c.choice<Mode>("mode", {{"all", Mode::kAll}, {"channel", Mode::kChannel}, {"element", Mode::kElement}})) {
    case Mode::kAll: slopes = b.reshape(slopes, {}); break;
    case Mode::kChannel: slopes = align_to_axis(b, slopes, is_channels_last(c) ? -1 : 1, x->rank()); break;
    case Mode::kElement: slopes = b.reshape(slopes, sizes_between(x, 1, x->rank())); break;
  }
  return b.binary(op::BinaryFn::kPrelu, x, slopes);
}

Items hard_swish(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const float threshold = c.real("threshold", 6);
  const float scale = c.real("scale", 6);
  const float offset = c.real("offset", 3);
  if (threshold == 6 && scale == 6 && offset == 3) return b.unary(UnaryFn::kHardSwish, x);
  return b.div(b.mul(x, b.unary({UnaryFn::kClamp, 0, threshold}, b.add(x, offset))), scale);
}

Items swish(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const float beta = c.real("beta", 1);
  return beta == 1 ? b.silu(x) : b.mul(x, b.sigmoid(b.mul(x, beta)));
}

/// log(1 + exp(x)), or x itself above the threshold.
Value* softplus_below(Builder& b, Value* x, float threshold) {
  constexpr float kIndistinguishable = 16;  // From here on, float32 holds the same number for both.
  Value* smooth = b.unary(UnaryFn::kSoftplus, x);
  return threshold >= kIndistinguishable ? smooth : b.select(b.less(threshold, x), x, smooth);
}

Value* softplus(Builder& b, const Call& c, Value* x) {
  const double beta = c.real("beta", 1);
  return scaled(b, softplus_below(b, scaled(b, x, beta), c.real("threshold", 20)), 1 / beta);
}

Value* mish(Builder& b, const Call& c, Value* x) {
  return b.mul(x, b.unary(UnaryFn::kTanh, softplus_below(b, x, c.real("threshold|lambda", 20))));
}

Value* soft_relu(Builder& b, const Call& c, Value* x) {
  const float bound = c.real("threshold", 40);
  return b.unary(UnaryFn::kSoftplus, b.unary({UnaryFn::kClamp, -bound, bound}, x));
}

Value* log_sigmoid(Builder& b, const Call& /*c*/, Value* x) {
  return b.unary(UnaryFn::kNeg, b.unary(UnaryFn::kSoftplus, b.unary(UnaryFn::kNeg, x)));
}

Value* selu(Builder& b, const Call& c, Value* x) {
  return b.mul(b.unary({UnaryFn::kElu, c.real("alpha", 1.67326319F)}, x), c.real("scale", 1.05070102F));
}

Value* celu(Builder& b, const Call& c, Value* x) {
  const float alpha = c.real("alpha", 1);
  return b.select(b.less(x, 0), b.mul(expm1(b, b.div(x, alpha)), alpha), x);
}

Value* scaled_tanh(Builder& b, const Call& c, Value* x) {
  return b.mul(b.unary(UnaryFn::kTanh, b.mul(x, c.real("scale_a", 0.67F))), c.real("scale_b", 1.7159F));
}

Value* softsign(Builder& b, const Call& /*c*/, Value* x) { return b.div(x, b.add(magnitude(b, x), 1)); }
Value* tanh_shrink(Builder& b, const Call& /*c*/, Value* x) { return b.sub(x, b.unary(UnaryFn::kTanh, x)); }

Value* soft_shrink(Builder& b, const Call& c, Value* x) {
  const float bound = c.real("lambda|threshold", 0.5F);
  return b.sub(x, b.unary({UnaryFn::kClamp, -bound, bound}, x));
}

Value* hard_shrink(Builder& b, const Call& c, Value* x) {
  return b.select(b.less(c.real("threshold", 0.5F), magnitude(b, x)), x, b.scalar(x, 0));
}

Value* thresholded_relu(Builder& b, const Call& c, Value* x) {
  return b.select(b.less(c.real("threshold", 1), x), x, b.scalar(x, c.real("value", 0)));
}

Items dropout(Builder& b, const Call& c) {
  const float rate = c.real("dropout_prob|p", 0.5F);
  // Paddle's predictor switches a legacy program to inference by itself.
  if (!c.is_legacy() && !c.flag("is_test") && rate != 0) {
    throw unsupported("dropout in training mode is random; export the model after calling eval()");
  }
  const bool shrinks =
      c.choice<bool>("dropout_implementation|mode", {{"downgrade_in_infer", true}, {"upscale_in_train", false}});
  return scaled(b, c.input("X"), shrinks ? 1 - rate : 1);
}

constexpr std::string_view kPlain = "X -> Out";

constexpr auto kOperators = std::to_array<Operator>({
    {"abs", "abs", kPlain, unary<UnaryFn::kAbs>},
    {"acos", "acos", kPlain, real<UnaryFn::kAcos>},
    {"acosh", "acosh", kPlain, real<UnaryFn::kAcosh>},
    {"asin", "asin", kPlain, real<UnaryFn::kAsin>},
    {"asinh", "asinh", kPlain, real<UnaryFn::kAsinh>},
    {"atan", "atan", kPlain, real<UnaryFn::kAtan>},
    {"atanh", "atanh", kPlain, real<UnaryFn::kAtanh>},
    {"bitwise_not", "bitwise_not", kPlain, unary<UnaryFn::kNot>},
    {"brelu", "hardtanh", kPlain, hard_tanh},
    {"ceil", "ceil", kPlain, to_whole<UnaryFn::kCeil>},
    {"celu", "celu", kPlain, formula<celu>},
    {"cos", "cos", kPlain, real<UnaryFn::kCos>},
    {"cosh", "cosh", kPlain, real<UnaryFn::kCosh>},
    {"dropout dropout_nd", "dropout", "X Seed p -> Out", dropout},
    {"elu", "elu", kPlain, elu},
    {"erf", "erf", kPlain, real<UnaryFn::kErf>},
    {"exp", "exp", kPlain, real<UnaryFn::kExp>},
    {"expm1", "expm1", kPlain, formula<exp_minus_one>},
    {"floor", "floor", kPlain, to_whole<UnaryFn::kFloor>},
    {"gelu", "gelu", kPlain, gelu},
    {"hard_shrink", "hardshrink", kPlain, formula<hard_shrink>},
    {"hard_sigmoid", "hardsigmoid", kPlain, hard_sigmoid},
    {"hard_swish", "hardswish", kPlain, hard_swish},
    {"isfinite_v2", "isfinite", kPlain, finite},
    {"isinf_v2", "isinf", kPlain, is_infinite},
    {"isnan_v2", "isnan", kPlain, is_nan},
    {"leaky_relu", "leaky_relu", kPlain, leaky_relu},
    {"log", "log", kPlain, real<UnaryFn::kLog>},
    {"log10", "log10", kPlain, formula<log10>},
    {"log1p", "log1p", kPlain, formula<log_one_plus>},
    {"log2", "log2", kPlain, formula<log2>},
    {"logit", "logit", kPlain, formula<logit>},
    {"logsigmoid", "logsigmoid", kPlain, formula<log_sigmoid>},
    {"mish", "mish", kPlain, formula<mish>},
    {"prelu", "prelu", "X Alpha -> Out", prelu},
    {"reciprocal", "reciprocal", kPlain, real<UnaryFn::kReciprocal>},
    {"relu", "relu", kPlain, rectify},
    {"relu6", "relu6", kPlain, relu6},
    {"round", "round rint", kPlain, formula<round>},
    {"rsqrt", "rsqrt", kPlain, formula<inverse_root>},
    {"selu", "selu", kPlain, formula<selu>},
    {"sigmoid", "sigmoid", kPlain, real<UnaryFn::kSigmoid>},
    {"sign", "sign", kPlain, unary<UnaryFn::kSign>},
    {"sin", "sin", kPlain, real<UnaryFn::kSin>},
    {"sinh", "sinh", kPlain, real<UnaryFn::kSinh>},
    {"soft_relu", "soft_relu", kPlain, formula<soft_relu>},
    {"softplus", "softplus", kPlain, formula<softplus>},
    {"softshrink", "softshrink", kPlain, formula<soft_shrink>},
    {"softsign", "softsign", kPlain, formula<softsign>},
    {"sqrt", "sqrt", kPlain, real<UnaryFn::kSqrt>},
    {"square", "square", kPlain, square},
    {"stanh", "stanh", kPlain, formula<scaled_tanh>},
    {"swish silu", "swish silu", kPlain, swish},
    {"tan", "tan", kPlain, real<UnaryFn::kTan>},
    {"tanh", "tanh", kPlain, real<UnaryFn::kTanh>},
    {"tanh_shrink", "tanh_shrink", kPlain, formula<tanh_shrink>},
    {"thresholded_relu", "thresholded_relu", kPlain, formula<thresholded_relu>},
    {"trunc", "trunc", kPlain, truncate},
});

}  // namespace

op::Unary named_activation(std::string_view name) {
  constexpr auto kActivations = std::to_array<std::pair<std::string_view, op::Unary>>({
      {"", {}},
      {"identity", {}},
      {"relu", op::kRelu},
      {"sigmoid", {UnaryFn::kSigmoid}},
      {"tanh", {UnaryFn::kTanh}},
  });
  for (const auto& [spelling, activation] : kActivations) {
    if (spelling == name) return activation;
  }
  throw unsupported("the activation {} is not supported", quote(name));
}

Operators activation_operators() { return kOperators; }

}  // namespace stretto::paddle
