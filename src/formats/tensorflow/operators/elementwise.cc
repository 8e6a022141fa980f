// Operators that work on each element alone.
#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "base/text.h"
#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::BinaryFn;
using op::UnaryFn;

template <UnaryFn kFn>
Items unary(Builder& b, const Call& node) {
  return b.unary(kFn, node.input(0));
}

template <UnaryFn kFn>
Items rounding(Builder& b, const Call& node) {
  return is_float(node.input(0)->dtype()) ? b.unary(kFn, node.input(0)) : node.input(0);
}

template <Value* (*kFunction)(Builder&, Value*)>
Items of_one(Builder& b, const Call& node) {
  return kFunction(b, node.input(0));
}

template <BinaryFn kFn, bool kSwapped = false>
Items binary(Builder& b, const Call& node) {
  return b.binary(kFn, node.input(kSwapped ? 1 : 0), node.input(kSwapped ? 0 : 1));
}

Value* magnitude(Builder& b, Value* x) { return b.unary(UnaryFn::kAbs, x); }
Value* square(Builder& b, Value* x) { return b.mul(x, x); }
Value* inverse_root(Builder& b, Value* x) { return b.unary(UnaryFn::kReciprocal, b.sqrt(x)); }
Value* relu6(Builder& b, Value* x) { return clamp(b, x, b.scalar(x, 0), b.scalar(x, 6)); }
Value* elu(Builder& b, Value* x) { return b.unary({UnaryFn::kElu, 1}, x); }
Value* selu(Builder& b, Value* x) {
  return b.mul(b.unary({UnaryFn::kElu, 1.6732632423543772F}, x), 1.0507009873554805);
}
Value* softsign(Builder& b, Value* x) { return b.div(x, b.add(magnitude(b, x), 1)); }
Value* is_nan(Builder& b, Value* x) { return b.is_nan(x); }
Value* is_infinite(Builder& b, Value* x) { return b.equal(magnitude(b, x), std::numeric_limits<double>::infinity()); }
Value* zeros_like(Builder& b, Value* x) { return b.full(x->dtype(), x->shape(), 0); }
Value* ones_like(Builder& b, Value* x) { return b.full(x->dtype(), x->shape(), 1); }

/// The operand, if x is its negative.
Value* negated(const Value* x) {
  const auto* unary = x->producer() != nullptr ? x->producer()->as<op::Unary>() : nullptr;
  return unary != nullptr && unary->fn == UnaryFn::kNeg ? x->producer()->input(0) : nullptr;
}

/// GELU is written with erfc(-x * c). As 1 + erf(x * c), it is the formula that the passes know.
Value* complementary_erf(Builder& b, Value* x) {
  const Node* node = x->producer();
  const auto* product = node != nullptr ? node->as<op::Binary>() : nullptr;
  if (product != nullptr && (product->fn == BinaryFn::kMul || product->fn == BinaryFn::kDiv)) {
    if (Value* operand = negated(node->input(0))) {
      return b.add(1, b.unary(UnaryFn::kErf, b.binary(product->fn, operand, node->input(1))));
    }
  }
  return b.sub(1, b.unary(UnaryFn::kErf, x));
}

Items floor_divide(Builder& b, const Call& node) {
  Value* x = node.input(0);
  Value* y = node.input(1);
  if (is_float(x->dtype())) return b.unary(UnaryFn::kFloor, b.div(x, y));
  std::optional<Shape> sizes = known_sizes(x);
  const std::optional<Shape> divisors = known_sizes(y);
  if (sizes && divisors && (y->rank() == 0 || y->shape() == x->shape()) && std::ranges::count(*divisors, Dim(0)) == 0) {
    for (size_t i = 0; i < sizes->size(); ++i)
      (*sizes)[i] = floor_div((*sizes)[i], (*divisors)[y->rank() == 0 ? 0 : i]);
    return b.reshape(b.sizes(*sizes, x->dtype()), x->shape());
  }
  return b.div(b.sub(x, b.binary(BinaryFn::kMod, x, y)), y);
}

Items truncate_divide(Builder& b, const Call& node) {
  Value* quotient = b.div(node.input(0), node.input(1));
  if (!is_float(quotient->dtype())) return quotient;
  return b.mul(b.unary(UnaryFn::kSign, quotient), b.unary(UnaryFn::kFloor, magnitude(b, quotient)));
}

/// The result, but 0 wherever the operand is.
Value* unless_zero(Builder& b, Value* operand, Value* result) {
  return b.select(b.equal(operand, 0), b.scalar(result, 0), result);
}

Items not_equal(Builder& b, const Call& node) { return b.logical_not(b.equal(node.input(0), node.input(1))); }

Items approximately_equal(Builder& b, const Call& node) {
  return b.less(magnitude(b, b.sub(node.input(0), node.input(1))), node.real("tolerance", 1e-5F));
}

Items add_all(Builder& b, const Call& node) {
  Value* sum = nullptr;
  for (Value* x : node.inputs()) sum = sum != nullptr ? b.add(sum, x) : x;
  return sum;
}

Items clip(Builder& b, const Call& node) {
  if (node.input(1)->rank() == 0 && node.input(2)->rank() == 0)
    return clamp(b, node.input(0), node.input(1), node.input(2));
  return b.max(b.min(node.input(0), node.input(2)), node.input(1));
}

/// Here a vector of conditions chooses whole rows.
Items select_rows(Builder& b, const Call& node) {
  Value* condition = node.input(0);
  if (condition->rank() == 1) condition = align_to_axis(b, condition, 0, node.input(1)->rank());
  return b.select(condition, node.input(1), node.input(2));
}

Items bias_add(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return b.add(x, align_to_axis(b, node.input(1, 1), node.is_channels_first() ? 1 : -1, x->rank()));
}

Items cast(Builder& b, const Call& node) {
  if (const std::optional<DType> part = complex_part(node.integer("DstT"))) {
    Value* real = b.cast(node.input(0), *part);
    return Items(1, Complex{real, zeros_like(b, real)});
  }
  const DType to = node.dtype("DstT");
  if (node.flag("Truncate") && is_float(to) && size_of(to) < size_of(node.input(0)->dtype())) {
    throw unsupported("Truncate is not supported");
  }
  return b.cast(node.input(0), to);
}

Items bucketize(Builder& b, const Call& node) {
  const std::vector<float> boundaries = node.reals("boundaries");
  Value* x =
      b.unsqueeze(b.cast(node.input(0), node.input(0)->dtype() == DType::kF64 ? DType::kF64 : DType::kF32), {-1});
  Value* lies_above = b.less(x, b.constant(Tensor::of(x->dtype(), {std::ssize(boundaries)}, boundaries)));
  return b.reduce(op::ReduceFn::kSum, b.cast(b.logical_not(lies_above), DType::kI32), {-1}, false);
}

/// A dropout's mask, which is not random as long as it keeps everything.
template <int kKeepsAll>
Items dropout_mask(Builder& b, const Call& node) {
  Value* setting = node.scalar(1);
  if (const double value = b.assume_constant(setting, "the rate of a dropout").to_vector<double>()[0];
      value != kKeepsAll) {
    throw unsupported("a dropout is random, and so not supported, unless its {} is {}; here it is {}",
                      kKeepsAll == 1 ? "keep probability" : "rate", kKeepsAll, value);
  }
  return b.full(kKeepsAll == 1 ? setting->dtype() : DType::kBool, node.sizes(0), 1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<UnaryFn::kAbs>},
    {"Acos", unary<UnaryFn::kAcos>},
    {"Acosh", unary<UnaryFn::kAcosh>},
    {"Asin", unary<UnaryFn::kAsin>},
    {"Asinh", unary<UnaryFn::kAsinh>},
    {"Atan", unary<UnaryFn::kAtan>},
    {"Atanh", unary<UnaryFn::kAtanh>},
    {"Ceil", rounding<UnaryFn::kCeil>},
    {"Cos", unary<UnaryFn::kCos>},
    {"Cosh", unary<UnaryFn::kCosh>},
    {"Elu", of_one<elu>},
    {"Erf", unary<UnaryFn::kErf>},
    {"Erfc", of_one<complementary_erf>},
    {"Exp", unary<UnaryFn::kExp>},
    {"Expm1", of_one<expm1>},
    {"Floor", rounding<UnaryFn::kFloor>},
    {"Inv", unary<UnaryFn::kReciprocal>},
    {"Invert", unary<UnaryFn::kNot>},
    {"IsFinite", of_one<is_finite>},
    {"IsInf", of_one<is_infinite>},
    {"IsNan", of_one<is_nan>},
    {"LeakyRelu",
     [](Builder& b, const Call& n) -> Items {
       return b.unary({UnaryFn::kLeakyRelu, n.real("alpha", 0.2F)}, n.input(0));
     }},
    {"Log", unary<UnaryFn::kLog>},
    {"Log1p", of_one<log1p>},
    {"LogicalNot", unary<UnaryFn::kNot>},
    {"Neg", unary<UnaryFn::kNeg>},
    {"OnesLike", of_one<ones_like>},
    {"Reciprocal", unary<UnaryFn::kReciprocal>},
    {"Relu", of_one<relu>},
    {"Relu6", of_one<relu6>},
    {"Rint", rounding<UnaryFn::kRound>},
    {"Round", rounding<UnaryFn::kRound>},
    {"Rsqrt", of_one<inverse_root>},
    {"Selu", of_one<selu>},
    {"Sigmoid", unary<UnaryFn::kSigmoid>},
    {"Sign", unary<UnaryFn::kSign>},
    {"Sin", unary<UnaryFn::kSin>},
    {"Sinh", unary<UnaryFn::kSinh>},
    {"Softplus", unary<UnaryFn::kSoftplus>},
    {"Softsign", of_one<softsign>},
    {"Sqrt", unary<UnaryFn::kSqrt>},
    {"Square", of_one<square>},
    {"Tan", unary<UnaryFn::kTan>},
    {"Tanh", unary<UnaryFn::kTanh>},
    {"ZerosLike", of_one<zeros_like>},

    {"Add", binary<BinaryFn::kAdd>},
    {"AddV2", binary<BinaryFn::kAdd>},
    {"ApproximateEqual", approximately_equal},
    {"Atan2", [](Builder& b, const Call& n) -> Items { return angle_of(b, {n.input(1), n.input(0)}); }},
    {"BiasAdd", bias_add},
    {"BiasAddV1", bias_add},
    {"BitwiseAnd", binary<BinaryFn::kAnd>},
    {"BitwiseOr", binary<BinaryFn::kOr>},
    {"BitwiseXor", binary<BinaryFn::kXor>},
    {"Div", binary<BinaryFn::kDiv>},
    {"DivNoNan",
     [](Builder& b, const Call& n) -> Items { return unless_zero(b, n.input(1), b.div(n.input(0), n.input(1))); }},
    {"Equal", binary<BinaryFn::kEqual>},
    {"FloorDiv", floor_divide},
    {"FloorMod", binary<BinaryFn::kMod>},
    {"Greater", binary<BinaryFn::kLess, true>},
    {"GreaterEqual", binary<BinaryFn::kLessEqual, true>},
    {"LeftShift", binary<BinaryFn::kShiftLeft>},
    {"Less", binary<BinaryFn::kLess>},
    {"LessEqual", binary<BinaryFn::kLessEqual>},
    {"LogicalAnd", binary<BinaryFn::kAnd>},
    {"LogicalOr", binary<BinaryFn::kOr>},
    {"Maximum", binary<BinaryFn::kMax>},
    {"Minimum", binary<BinaryFn::kMin>},
    {"Mod", binary<BinaryFn::kRem>},
    {"Mul", binary<BinaryFn::kMul>},
    {"MulNoNan",
     [](Builder& b, const Call& n) -> Items { return unless_zero(b, n.input(1), b.mul(n.input(0), n.input(1))); }},
    {"NotEqual", not_equal},
    {"Pow", binary<BinaryFn::kPow>},
    {"RealDiv", binary<BinaryFn::kDiv>},
    {"RightShift", binary<BinaryFn::kShiftRight>},
    {"SquaredDifference", [](Builder& b, const Call& n) -> Items { return square(b, b.sub(n.input(0), n.input(1))); }},
    {"Sub", binary<BinaryFn::kSub>},
    {"TruncateDiv", truncate_divide},
    {"TruncateMod", binary<BinaryFn::kRem>},
    {"Xdivy",
     [](Builder& b, const Call& n) -> Items { return unless_zero(b, n.input(0), b.div(n.input(0), n.input(1))); }},
    {"Xlog1py",
     [](Builder& b,
        const Call& n) -> Items { return unless_zero(b, n.input(0), b.mul(n.input(0), log1p(b, n.input(1)))); }},
    {"Xlogy",
     [](Builder& b,
        const Call& n) -> Items { return unless_zero(b, n.input(0), b.mul(n.input(0), b.log(n.input(1)))); }},

    {"AccumulateNV2", add_all},
    {"AddN", add_all},
    {"Bitcast", [](Builder& b, const Call& n) -> Items { return b.apply(op::Bitcast{n.dtype("type")}, {n.input(0)}); }},
    {"Bucketize", bucketize},
    {"Cast", cast},
    {"CheckNumerics", [](Builder&, const Call& n) -> Items { return n.input(0); }},
    {"ClipByValue", clip},
    {"Select", select_rows},
    {"SelectV2", [](Builder& b, const Call& n) -> Items { return b.select(n.input(0), n.input(1), n.input(2)); }},
    {"_DropoutByKeepProbability", dropout_mask<1>},
    {"_DropoutByRate", dropout_mask<0>},
});

}  // namespace

Value* angle_of(Builder& b, const Complex& z) {
  const auto sign = [&](Value* x) {
    return b.select(b.less(b.add(x, b.div(1, x)), 0), b.scalar(x, -1), b.scalar(x, 1));
  };
  // The reciprocals tell -0 from 0, which matters on the axes.
  Value* acute = b.unary(UnaryFn::kAtan, magnitude(b, b.div(z.imaginary, z.real)));
  acute = b.select(b.equal(b.max(magnitude(b, z.real), magnitude(b, z.imaginary)), 0), b.scalar(acute, 0), acute);
  return b.mul(sign(z.imaginary), b.select(b.less(sign(z.real), 0), b.sub(std::numbers::pi, acute), acute));
}

Value* apply_fused(Builder& b, const Call& node, Value* x) {
  size_t next = 2;
  for (const std::string& kind : node.texts("fused_ops")) {
    if (kind == "BiasAdd") {
      x = b.add(x, node.input(next++));
    } else if (kind == "Add") {
      x = b.add(x, node.to_channels_last(node.input(next++)));
    } else if (kind == "FusedBatchNorm") {
      x = batch_norm(b, x, {node.input(next + 2), node.input(next + 3)}, node.input(next), node.input(next + 1),
                     node.real("epsilon", 1e-4F));
      next += 4;
    } else if (kind == "LeakyRelu") {
      x = b.unary({UnaryFn::kLeakyRelu, node.real("leakyrelu_alpha", 0.2F)}, x);
    } else if (kind == "GeluExact" || kind == "GeluApproximate") {
      x = b.unary(kind == "GeluExact" ? UnaryFn::kGelu : UnaryFn::kGeluTanh, x);
    } else if (kind == "Relu" || kind == "Relu6" || kind == "Elu" || kind == "Tanh" || kind == "Sigmoid") {
      x = std::get<Value*>(find_tensor_converter(kind)(b, Call(b, node.operation(), x, nullptr))[0]);
    } else {
      throw unsupported("the fused operator {} is not supported", quote(kind));
    }
  }
  return x;
}

Operators elementwise_operators() { return kOperators; }

}  // namespace stretto::tensorflow
