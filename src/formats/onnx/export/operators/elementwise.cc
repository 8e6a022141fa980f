// Elementwise operators, quantisation among them. They keep the order of axes that their operands have.
#include <algorithm>

#include "formats/onnx/export/operators.h"
#include "ir/evaluate.h"

namespace stretto::onnx::exporter {
namespace {

using op::BinaryFn;
using op::UnaryFn;

/// Defines the node's result as what `compute` makes of its operands' wires.
void map_elements(Translator& t, const Node& node, const std::function<Wire*(const Wires&)>& compute) {
  const Ints order = t.best_order(node.inputs(), node.output()->rank());
  Wires operands;
  for (const Value* x : node.inputs()) operands.push_back(t.get_broadcast(x, order));
  t.define(node.output(), compute(operands), order);
}

Wire* apply(Translator& t, const op::Unary& op, Wire* x, DType dtype) {
  using enum UnaryFn;
  switch (op.fn) {
    case kIdentity: return x;
    case kAbs: return t.add("Abs", {x});
    case kNeg: return is_unsigned(dtype) ? t.add("Sub", {t.scalar(dtype, 0), x}) : t.add("Neg", {x});
    case kSign: return t.add("Sign", {x});
    case kNot: return t.add(dtype == DType::kBool ? "Not" : "BitwiseNot", {x});
    case kFloor: return t.add("Floor", {x});
    case kCeil: return t.add("Ceil", {x});
    case kRound: return t.add("Round", {x});
    case kSqrt: return t.add("Sqrt", {x});
    case kReciprocal: return t.add("Reciprocal", {x});
    case kExp: return t.add("Exp", {x});
    case kLog: return t.add("Log", {x});
    case kSin: return t.add("Sin", {x});
    case kCos: return t.add("Cos", {x});
    case kTan: return t.add("Tan", {x});
    case kAsin: return t.add("Asin", {x});
    case kAcos: return t.add("Acos", {x});
    case kAtan: return t.add("Atan", {x});
    case kSinh: return t.add("Sinh", {x});
    case kCosh: return t.add("Cosh", {x});
    case kTanh: return t.add("Tanh", {x});
    case kAsinh: return t.add("Asinh", {x});
    case kAcosh: return t.add("Acosh", {x});
    case kAtanh: return t.add("Atanh", {x});
    case kErf: return t.add("Erf", {x});
    case kSigmoid: return t.add("Sigmoid", {x});
    case kSoftplus: return t.add("Softplus", {x});
    case kClamp:
      return op == op::kRelu ? t.add("Relu", {x}) : t.add("Clip", {x, t.scalar(dtype, op.a), t.scalar(dtype, op.b)});
    case kLeakyRelu: return t.add("LeakyRelu", {x}, {{"alpha", op.a}});
    case kElu: return t.add("Elu", {x}, {{"alpha", op.a}});
    case kHardSigmoid: return t.add("HardSigmoid", {x}, {{"alpha", op.a}, {"beta", op.b}});
    case kHardSwish: return t.add("HardSwish", {x});
    case kSilu: return t.add("Mul", {x, t.add("Sigmoid", {x})});
    case kGelu: return t.add("Gelu", {x});
    case kGeluTanh: break;
  }
  return t.add("Gelu", {x}, {{"approximate", "tanh"}});
}

Wire* apply_to_bools(Translator& t, BinaryFn fn, Wire* a, Wire* b) {
  using enum BinaryFn;
  switch (fn) {
    case kMin:
    case kAnd: return t.add("And", {a, b});
    case kMax:
    case kOr: return t.add("Or", {a, b});
    case kXor: return t.add("Xor", {a, b});
    case kLess: return t.add("And", {t.add("Not", {a}), b});
    case kLessEqual: return t.add("Or", {t.add("Not", {a}), b});
    default: return t.add("Equal", {a, b});
  }
}

/// BitShift takes only unsigned integers, and leaves open what a shift past their width gives.
Wire* shift(Translator& t, Wire* a, Wire* b, DType dtype, bool left) {
  using enum DType;
  constexpr double kBits = 64;
  Wire* zero = t.scalar(kI64, 0);
  a = t.cast(a, dtype, kI64);
  b = t.cast(b, dtype, kI64);
  // Negative numbers are inverted before and after a shift to the right, which so brings in ones.
  Wire* sign = left || is_unsigned(dtype) ? nullptr : t.add("Neg", {t.cast(t.add("Less", {a, zero}), kBool, kI64)});
  const auto inverted = [&](Wire* x) { return sign != nullptr ? t.add("BitwiseXor", {x, sign}) : x; };
  Wire* shifted = t.add("BitShift", {t.cast(inverted(a), kI64, kU64), t.cast(b, kI64, kU64)},
                        {{"direction", left ? "LEFT" : "RIGHT"}});
  Wire* in_range = t.add("And", {t.add("LessOrEqual", {zero, b}), t.add("Less", {b, t.scalar(kI64, kBits)})});
  return t.cast(inverted(t.add("Where", {in_range, t.cast(shifted, kU64, kI64), zero})), kI64, dtype);
}

/// With the sign of the divisor, which Mod offers only for integers.
Wire* modulo_of_floats(Translator& t, Wire* a, Wire* b, DType dtype) {
  Wire* rest = t.add("Mod", {a, b}, {{"fmod", 1}});
  Wire* opposed = t.add("Less", {t.add("Mul", {rest, t.add("Sign", {b})}), t.scalar(dtype, 0)});
  return t.add("Where", {opposed, t.add("Add", {rest, b}), rest});
}

Wire* apply(Translator& t, BinaryFn fn, const Node& node, Wire* a, Wire* b) {
  using enum BinaryFn;
  const DType dtype = node.input(0)->dtype();
  if (dtype == DType::kBool) return apply_to_bools(t, fn, a, b);
  switch (fn) {
    case kAdd: return t.add("Add", {a, b});
    case kSub: return t.add("Sub", {a, b});
    case kMul: return t.add("Mul", {a, b});
    case kDiv: return t.add("Div", {a, b});
    case kMod: return is_float(dtype) ? modulo_of_floats(t, a, b, dtype) : t.add("Mod", {a, b});
    case kRem:  // Runtimes compute fmod in floating point, which cannot hold every integer.
      if (is_float(dtype)) return t.add("Mod", {a, b}, {{"fmod", 1}});
      return t.add("Sub", {a, t.add("Mul", {t.add("Div", {a, b}), b})});
    case kPow:
      if (!is_unsigned(dtype)) return t.add("Pow", {a, b});
      return t.cast(t.add("Pow", {t.cast(a, dtype, DType::kI64), t.cast(b, dtype, DType::kI64)}), DType::kI64, dtype);
    case kMin: return t.add("Min", {a, b});
    case kMax: return t.add("Max", {a, b});
    case kPrelu:  // Only the slope of a PRelu broadcasts.
      if (dtype == DType::kF32 && node.input(0)->shape() == node.output()->shape()) return t.add("PRelu", {a, b});
      return t.add("Where", {t.add("Less", {a, t.scalar(dtype, 0)}), t.add("Mul", {a, b}), a});
    case kAnd: return t.add("BitwiseAnd", {a, b});
    case kOr: return t.add("BitwiseOr", {a, b});
    case kXor: return t.add("BitwiseXor", {a, b});
    case kShiftLeft:
    case kShiftRight: return shift(t, a, b, dtype, fn == kShiftLeft);
    case kEqual: return t.add("Equal", {a, b});
    case kLess: return t.add("Less", {a, b});
    case kLessEqual: break;
  }
  return t.add("LessOrEqual", {a, b});
}

/// QuantizeLinear or DequantizeLinear. Their parameters vary along at most one axis, and runtimes expect those that
/// vary to be constants. Any others, such as a scale for each token or block, are applied by plain arithmetic.
void convert_linearly(Translator& t, const Node& node, std::string_view type, DType integers) {
  Value* x = node.input(0);
  const Value* scale = node.input(1);
  const Value* zero = node.input(2);
  const Shape spread = zero != nullptr ? broadcast(scale->shape(), zero->shape()) : scale->shape();
  Ints varying;
  for (int64_t axis = 0; axis < std::ssize(spread); ++axis) {
    if (spread[axis] != 1) varying.push_back(axis + x->rank() - std::ssize(spread));
  }
  const bool is_constant = t.constant_of(scale) != nullptr && (zero == nullptr || t.constant_of(zero) != nullptr);
  if (varying.size() > (is_constant ? 1 : 0)) return decompose(t, node);

  const Shape shape = varying.empty() ? Shape() : Shape{product(spread)};
  const auto parameter = [&](const Value* given) {
    if (given == nullptr) return t.constant(Tensor::zeros(integers, to_ints(shape)));
    if (product(given->shape()) == product(shape)) return t.reshape(t.get(given), given->shape(), shape);
    return t.constant(evaluate(op::Expand{shape}, std::vector{t.constant_of(given)->reshaped({})})[0]);
  };
  const Ints order = t.best_order(x);
  Attributes attributes;
  if (!varying.empty()) attributes.push_back({"axis", inverse(order)[varying[0]]});
  t.define(node.output(), t.add(type, {t.get(x, order), parameter(scale), parameter(zero)}, attributes), order);
}

}  // namespace

void translate(Translator& t, const Node& node, const op::Unary& op) {
  map_elements(t, node, [&](const Wires& in) { return apply(t, op, in[0], node.output()->dtype()); });
}

void translate(Translator& t, const Node& node, const op::Binary& op) {
  map_elements(t, node, [&](const Wires& in) { return apply(t, op.fn, node, in[0], in[1]); });
}

void translate(Translator& t, const Node& node, const op::Select& /*op*/) {
  map_elements(t, node, [&](const Wires& in) { return t.add("Where", in); });
}

void translate(Translator& t, const Node& node, const op::Cast& op) {
  map_elements(t, node, [&](const Wires& in) { return t.cast(in[0], node.input(0)->dtype(), op.to); });
}

void translate(Translator& t, const Node& node, const op::Bitcast& op) {
  const DType from = node.input(0)->dtype();
  if (from != op.to && (is_float(from) || is_float(op.to))) {
    throw unsupported("opset {} cannot read the bits of {} as {}", kOpset, name(from), name(op.to));
  }
  translate(t, node, op::Cast{op.to});
}

void translate(Translator& t, const Node& node, const op::Quantize& op) {
  convert_linearly(t, node, "QuantizeLinear", op.to);
}

void translate(Translator& t, const Node& node, const op::Dequantize& /*op*/) {
  convert_linearly(t, node, "DequantizeLinear", node.input(0)->dtype());
}

}  // namespace stretto::onnx::exporter
