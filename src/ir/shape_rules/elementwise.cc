// Shape rules of sources and elementwise operators.
#include <algorithm>

#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

bool takes(op::UnaryFn fn, DType dtype) {
  using enum op::UnaryFn;
  switch (fn) {
    case kIdentity: return true;
    case kAbs:
    case kNeg:
    case kSign: return dtype != DType::kBool;
    case kNot: return !is_float(dtype);
    default: return is_float(dtype);
  }
}

bool takes(op::BinaryFn fn, DType dtype) {
  using enum op::BinaryFn;
  switch (fn) {
    case kAnd:
    case kOr:
    case kXor: return !is_float(dtype);
    case kShiftLeft:
    case kShiftRight: return is_integer(dtype);
    case kMin:
    case kMax: return true;
    default: return is_comparison(fn) || dtype != DType::kBool;
  }
}

}  // namespace

void expect_function(const op::Unary& unary, DType dtype) {
  if (!takes(unary.fn, dtype)) throw invalid("{} is not defined for {}", name(unary.fn), name(dtype));
}

Types infer(const op::Constant& op, const Operands& in) {
  in.at_most(0);
  if (!op.value) throw invalid("the constant has no value");
  return {type_of(op.value)};
}

Types infer(const op::Sizes& op, const Operands& in) {
  in.at_most(0);
  expect_length("sizes", op.values.size(), product(op.shape));
  return {{op.dtype, to_shape(op.shape)}};
}

Types infer(const op::Iota& op, const Operands& in) {
  in.at_most(0);
  return {{DType::kI64, {op.count}}};
}

Types infer(const op::Unary& op, const Operands& in) {
  expect_function(op, in.at_most(1)[0].dtype);
  return {in[0]};
}

Types infer(const op::Binary& op, const Operands& in) {
  const DType dtype = in.at_most(2)[0].dtype;
  if (in[1].dtype != dtype) throw invalid("the operands differ in type: {} and {}", name(dtype), name(in[1].dtype));
  if (!takes(op.fn, dtype)) throw invalid("{} is not defined for {}", name(op.fn), name(dtype));
  return {{is_comparison(op.fn) ? DType::kBool : dtype, broadcast(in[0].shape, in[1].shape)}};
}

Types infer(const op::Select& /*op*/, const Operands& in) {
  expect_dtype("the condition", in.at_most(3)[0], DType::kBool);
  expect_dtype("the second choice", in[2], in[1].dtype);
  return {{in[1].dtype, broadcast(in[0].shape, broadcast(in[1].shape, in[2].shape))}};
}

Types infer(const op::Cast& op, const Operands& in) { return {{op.to, in.at_most(1)[0].shape}}; }

Types infer(const op::Bitcast& op, const Operands& in) {
  if (size_of(op.to) != size_of(in.at_most(1)[0].dtype) || (op.to == DType::kBool && in[0].dtype != op.to)) {
    throw invalid("the bits of {} cannot be read as {}", name(in[0].dtype), name(op.to));
  }
  return {{op.to, in[0].shape}};
}

Types infer(const op::Chain& op, const Operands& in) {
  expect_float("the input", in[0]);
  if (op.steps.empty()) throw invalid("the chain has no steps");
  Types types;
  for (size_t i = 0; i < in.size(); ++i) {
    expect_dtype("each input", in[i], in[0].dtype);
    types.push_back(in[i]);
  }
  for (const op::Chain::Step& step : op.steps) {
    std::vector<const Type*> operands;
    for (const int64_t index : step.operands) {
      if (index < 0 || index >= std::ssize(types)) throw invalid("a step uses value {} before it exists", index);
      operands.push_back(&types[index]);
    }
    Type result = std::visit([&](const auto& kind) { return infer(kind, Operands(operands))[0]; }, step.op);
    expect_dtype("each step", result, in[0].dtype);
    types.push_back(std::move(result));
  }
  for (const Type& type : types) expect_broadcasts_to("a value", type.shape, types.back().shape);
  return {types.back()};
}

}  // namespace stretto::shape_rules
