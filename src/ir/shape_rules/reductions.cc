// Shape rules of the operators that work along axes.
#include <algorithm>

#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

Types normalised(const Operands& in, int64_t min_rank) {
  const Type& x = in.at_most(3)[0];
  expect_float("the input", x);
  expect_min_rank("the input", x, min_rank);
  in.expect_optional(1, "the scale", x.dtype, {x.shape.back()});
  in.expect_optional(2, "the bias", x.dtype, {x.shape.back()});
  return {x};
}

}  // namespace

Types infer(const op::Reduce& op, const Operands& in) {
  Type result = in.at_most(1)[0];
  if (std::ranges::adjacent_find(op.axes, std::greater_equal<>()) != op.axes.end()) {
    throw invalid("the axes {} repeat or are out of order", to_string(op.axes));
  }
  if (result.dtype == DType::kBool && op.fn != op::ReduceFn::kMin && op.fn != op::ReduceFn::kMax) {
    throw invalid("{} is not defined for bool", name(op.fn));
  }
  for (const int64_t axis : op.axes) {
    expect_axis(axis, in[0]);
    result.shape[axis] = 1;
  }
  return {result};
}

Types infer(const op::Cumulative& op, const Operands& in) {
  expect_axis(op.axis, in.at_most(1)[0]);
  if ((op.fn != op::ReduceFn::kSum && op.fn != op::ReduceFn::kProd) || in[0].dtype == DType::kBool) {
    throw invalid("there is no running {} of {}", name(op.fn), name(in[0].dtype));
  }
  return {in[0]};
}

Types infer(const op::TopK& op, const Operands& in) {
  Type values = in.at_most(1)[0];
  expect_axis(op.axis, values);
  if (provably_less(values.shape[op.axis], op.k)) {
    throw invalid("cannot take {} elements along axis {} of {}", to_string(op.k), op.axis, to_string(values.shape));
  }
  values.shape[op.axis] = op.k;
  return {values, {DType::kI64, values.shape}};
}

Types infer(const op::Softmax& op, const Operands& in) {
  expect_float("the input", in.at_most(1)[0]);
  expect_axis(op.axis, in[0]);
  return {in[0]};
}

Types infer(const op::LayerNorm& /*op*/, const Operands& in) { return normalised(in, 1); }

Types infer(const op::GroupNorm& op, const Operands& in) {
  Types result = normalised(in, 2);
  const Dim& channels = in[0].shape.back();
  if (op.groups < 1 || (channels.is_constant() && channels.value() % op.groups != 0)) {
    throw invalid("{} channels do not divide into {} groups", to_string(channels), op.groups);
  }
  return result;
}

}  // namespace stretto::shape_rules
