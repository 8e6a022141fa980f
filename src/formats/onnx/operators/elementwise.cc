// Arithmetic, logic, casts and activations.
#include <algorithm>
#include <array>
#include <limits>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

using op::BinaryFn;
using op::UnaryFn;

template <UnaryFn Fn>
Items unary(Builder& b, const Call& node) {
  return b.unary(Fn, node.input(0));
}

template <BinaryFn Fn>
Items binary(Builder& b, const Call& node) {
  return b.binary(Fn, node.input(0), node.input(1));
}

template <BinaryFn Fn>
Items swapped(Builder& b, const Call& node) {
  return b.binary(Fn, node.input(1), node.input(0));
}

Value* combine(Builder& b, BinaryFn fn, const Values& operands) {
  Value* result = operands[0];
  for (Value* x : std::span(operands).subspan(1)) result = b.binary(fn, result, x);
  return result;
}

template <BinaryFn Fn>
Items variadic(Builder& b, const Call& node) {
  return combine(b, Fn, node.inputs());
}

/// For a formula of several steps on the first input, which is computed in a float type of at least 32 bits.
template <Value* (*Formula)(Builder&, const Call&, Value*)>
Items formula(Builder& b, const Call& node) {
  return b.cast(Formula(b, node, to_real(b, node.input(0))), node.input(0)->dtype());
}

/// Whether one side is a negative constant and the other holds sizes. Exporters look for -1 in shapes that way.
bool compares_sizes_with_negative(const Builder& b, const Value* sizes, const Value* constant) {
  const std::optional<Shape> left = known_sizes(sizes);
  const std::optional<Shape> right = known_sizes(constant);
  return left && right && std::ranges::all_of(*right, [](const Dim& x) { return provably_less(x, 0); }) &&
         std::ranges::all_of(*left, [&](const Dim& x) { return x.is_constant() || is_natural(b, x); });
}

Items equal(Builder& b, const Call& node) {
  Value* x = node.input(0);
  if (compares_sizes_with_negative(b, x, node.input(1))) {
    // A size such as H - 2 cannot be negative, though its formula does not show that. Any other size stands in for it.
    Shape stand_ins = *known_sizes(x);
    std::ranges::replace_if(stand_ins, [](const Dim& size) { return !size.is_constant(); }, 0);
    x = b.reshape(b.sizes(stand_ins, x->dtype()), x->shape());
  }
  return b.equal(x, node.input(1));
}

Items mean(Builder& b, const Call& node) {
  Values operands = node.inputs();
  for (Value*& x : operands) x = widen(b, x);
  return b.cast(b.div(combine(b, BinaryFn::kAdd, operands), static_cast<double>(operands.size())),
                node.input(0)->dtype());
}

Items mod(Builder& b, const Call& node) {
  return b.binary(node.flag("fmod") ? BinaryFn::kRem : BinaryFn::kMod, node.input(0), node.input(1));
}

Items pow(Builder& b, const Call& node) { return power(b, node.input(0), node.input(1)); }

Items bit_shift(Builder& b, const Call& node) {
  const auto fn =
      node.choice<BinaryFn>("direction", {{"LEFT", BinaryFn::kShiftLeft}, {"RIGHT", BinaryFn::kShiftRight}});
  return b.binary(fn, node.input(0), node.input(1));
}

Items where(Builder& b, const Call& node) { return b.select(node.input(0), node.input(1), node.input(2)); }

Items is_nan(Builder& b, const Call& node) { return b.is_nan(node.input(0)); }

Items is_inf(Builder& b, const Call& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value* x = node.input(0);
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return b.full(DType::kBool, x->shape(), 0);
  return b.equal(positive && negative ? b.unary(UnaryFn::kAbs, x) : x, positive ? kInfinity : -kInfinity);
}

Items cast(Builder& b, const Call& node) { return b.cast(node.input(0), node.dtype("to")); }
Items cast_like(Builder& b, const Call& node) { return b.cast(node.input(0), node.input(1)->dtype()); }

Items bit_cast(Builder& b, const Call& node) { return b.apply(op::Bitcast{node.dtype("to")}, {node.input(0)}); }

Items identity(Builder& /*b*/, const Call& node) { return {node.item(0)}; }

Items dropout(Builder& b, const Call& node) {
  const auto is_on = [&](size_t index, std::string_view what) {
    return b.assume_constant(node.scalar(index), what).to_vector<double>()[0] != 0;
  };
  if (node.optional(2) != nullptr && is_on(2, "training_mode") &&
      (node.optional(1) == nullptr || is_on(1, "the ratio"))) {
    throw unsupported("dropout in training mode is random; export the model in evaluation mode");
  }
  Value* x = node.input(0);
  if (!node.wants(1)) return x;
  return {x, b.full(node.opset() >= 10 ? DType::kBool : x->dtype(), x->shape(), 1)};
}

// ---- Activations ----

Items rectify(Builder& b, const Call& node) { return relu(b, node.input(0)); }

Items clip(Builder& b, const Call& node) {
  if (node.opset() >= 11) return clamp(b, node.input(0), node.optional_scalar(1), node.optional_scalar(2));
  constexpr float kGreatest = std::numeric_limits<float>::max();
  return b.unary({UnaryFn::kClamp, node.real("min", -kGreatest), node.real("max", kGreatest)}, node.input(0));
}

Items leaky_relu(Builder& b, const Call& node) {
  return b.unary({UnaryFn::kLeakyRelu, node.real("alpha", 0.01F)}, node.input(0));
}

Items elu(Builder& b, const Call& node) { return b.unary({UnaryFn::kElu, node.real("alpha", 1)}, node.input(0)); }

Items hard_sigmoid(Builder& b, const Call& node) {
  return b.unary({UnaryFn::kHardSigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)}, node.input(0));
}

UnaryFn gelu_function(const Call& node) {
  return node.choice<UnaryFn>("approximate", {{"none", UnaryFn::kGelu}, {"tanh", UnaryFn::kGeluTanh}});
}

Items gelu(Builder& b, const Call& node) { return b.unary(gelu_function(node), node.input(0)); }

Value* geglu(Builder& b, const Call& node, Value* x) {
  return b.mul(b.unary(gelu_function(node), x), widen(b, node.input(1)));
}

Value* swish(Builder& b, const Call& node, Value* x) {
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? b.silu(x) : b.mul(x, b.sigmoid(b.mul(x, alpha)));
}

Value* swiglu(Builder& b, const Call& node, Value* x) { return b.mul(swish(b, node, x), widen(b, node.input(1))); }

Value* selu(Builder& b, const Call& node, Value* x) {
  return b.mul(b.unary({UnaryFn::kElu, node.real("alpha", 1.67326319F)}, x), node.real("gamma", 1.05070102F));
}

Value* celu(Builder& b, const Call& node, Value* x) {
  const float alpha = node.real("alpha", 1);
  if (alpha > 0) return scaled(b, b.unary({UnaryFn::kElu, 1}, b.div(x, alpha)), alpha);
  return b.add(relu(b, x), b.min(b.mul(expm1(b, b.div(x, alpha)), alpha), 0));
}

Value* thresholded_relu(Builder& b, const Call& node, Value* x) {
  return b.select(b.less(node.real("alpha", 1), x), x, b.scalar(x, 0));
}

Value* shrink(Builder& b, const Call& node, Value* x) {
  const float bias = node.real("bias", 0);
  const float bound = node.real("lambd", 0.5F);
  return b.select(b.less(x, -bound), b.add(x, bias), b.select(b.less(bound, x), b.sub(x, bias), b.scalar(x, 0)));
}

Value* softsign(Builder& b, const Call& /*node*/, Value* x) { return b.div(x, b.add(b.unary(UnaryFn::kAbs, x), 1)); }

Value* mish(Builder& b, const Call& /*node*/, Value* x) {
  return b.mul(x, b.unary(UnaryFn::kTanh, b.unary(UnaryFn::kSoftplus, x)));
}

Value* exp_minus_one(Builder& b, const Call& /*node*/, Value* x) { return expm1(b, x); }
Value* log_one_plus(Builder& b, const Call& /*node*/, Value* x) { return log1p(b, x); }

Items erf(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return b.cast(b.unary(UnaryFn::kErf, is_float(x->dtype()) ? x : to_real(b, x)), x->dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<UnaryFn::kAbs>},
    {"Acos", unary<UnaryFn::kAcos>},
    {"Acosh", unary<UnaryFn::kAcosh>},
    {"Add", binary<BinaryFn::kAdd>},
    {"And", binary<BinaryFn::kAnd>},
    {"Asin", unary<UnaryFn::kAsin>},
    {"Asinh", unary<UnaryFn::kAsinh>},
    {"Atan", unary<UnaryFn::kAtan>},
    {"Atanh", unary<UnaryFn::kAtanh>},
    {"BitCast", bit_cast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<BinaryFn::kAnd>},
    {"BitwiseNot", unary<UnaryFn::kNot>},
    {"BitwiseOr", binary<BinaryFn::kOr>},
    {"BitwiseXor", binary<BinaryFn::kXor>},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Ceil", unary<UnaryFn::kCeil>},
    {"Celu", formula<celu>},
    {"Clip", clip},
    {"Cos", unary<UnaryFn::kCos>},
    {"Cosh", unary<UnaryFn::kCosh>},
    {"Div", binary<BinaryFn::kDiv>},
    {"Dropout", dropout},
    {"Elu", elu},
    {"Equal", equal},
    {"Erf", erf},
    {"Exp", unary<UnaryFn::kExp>},
    {"Expm1", formula<exp_minus_one>},
    {"Floor", unary<UnaryFn::kFloor>},
    {"GeGLU", formula<geglu>},
    {"Gelu", gelu},
    {"Greater", swapped<BinaryFn::kLess>},
    {"GreaterOrEqual", swapped<BinaryFn::kLessEqual>},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", unary<UnaryFn::kHardSwish>},
    {"Identity", identity},
    {"IsInf", is_inf},
    {"IsNaN", is_nan},
    {"LeakyRelu", leaky_relu},
    {"Less", binary<BinaryFn::kLess>},
    {"LessOrEqual", binary<BinaryFn::kLessEqual>},
    {"Log", unary<UnaryFn::kLog>},
    {"Log1p", formula<log_one_plus>},
    {"Max", variadic<BinaryFn::kMax>},
    {"Mean", mean},
    {"Min", variadic<BinaryFn::kMin>},
    {"Mish", formula<mish>},
    {"Mod", mod},
    {"Mul", binary<BinaryFn::kMul>},
    {"Neg", unary<UnaryFn::kNeg>},
    {"Not", unary<UnaryFn::kNot>},
    {"Or", binary<BinaryFn::kOr>},
    {"PRelu", binary<BinaryFn::kPrelu>},
    {"Pow", pow},
    {"Reciprocal", unary<UnaryFn::kReciprocal>},
    {"Relu", rectify},
    {"Round", unary<UnaryFn::kRound>},
    {"Selu", formula<selu>},
    {"Shrink", formula<shrink>},
    {"Sigmoid", unary<UnaryFn::kSigmoid>},
    {"Sign", unary<UnaryFn::kSign>},
    {"Sin", unary<UnaryFn::kSin>},
    {"Sinh", unary<UnaryFn::kSinh>},
    {"Softplus", unary<UnaryFn::kSoftplus>},
    {"Softsign", formula<softsign>},
    {"Sqrt", unary<UnaryFn::kSqrt>},
    {"Sub", binary<BinaryFn::kSub>},
    {"Sum", variadic<BinaryFn::kAdd>},
    {"SwiGLU", formula<swiglu>},
    {"Swish", formula<swish>},
    {"Tan", unary<UnaryFn::kTan>},
    {"Tanh", unary<UnaryFn::kTanh>},
    {"ThresholdedRelu", formula<thresholded_relu>},
    {"Where", where},
    {"Xor", binary<BinaryFn::kXor>},
});

}  // namespace

Operators elementwise_operators() { return kOperators; }

}  // namespace stretto::onnx
