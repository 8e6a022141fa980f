// Shape rules of the operators that only move elements.
#include <algorithm>

#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

void append(Shape& shape, const Shape& from, int64_t first, int64_t last) {
  shape.insert(shape.end(), from.begin() + first, from.begin() + last);
}

void expect_scatter(op::ScatterFn fn, const Type& gathered, const Operands& in) {
  expect_type("the updates", in[2], gathered.dtype, gathered.shape);
  if (gathered.dtype == DType::kBool && (fn == op::ScatterFn::kAdd || fn == op::ScatterFn::kMul)) {
    throw invalid("{} is not defined for bool", name(fn));
  }
}

Type gathered_elements(int64_t axis, const Type& x, const Type& indices) {
  expect_axis(axis, x);
  expect_indices("the indices", indices);
  expect_rank("the indices", indices, x.rank());
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i != axis && provably_less(x.shape[i], indices.shape[i])) {
      throw invalid("the indices {} are longer than the data {} along axis {}", to_string(indices.shape),
                    to_string(x.shape), i);
    }
  }
  return {x.dtype, indices.shape};
}

Type gathered_rows(int64_t batch_rank, const Type& x, const Type& indices) {
  expect_indices("the indices", indices);
  if (batch_rank < 0 || batch_rank >= indices.rank()) throw invalid("{} batch axes are too many", batch_rank);
  const int64_t depth = indices.shape.back().value();
  if (depth > x.rank() - batch_rank ||
      provably_different(Shape(x.shape.begin(), x.shape.begin() + batch_rank),
                         Shape(indices.shape.begin(), indices.shape.begin() + batch_rank))) {
    throw invalid("the indices {} do not suit the data {}", to_string(indices.shape), to_string(x.shape));
  }
  Type result{x.dtype, {}};
  append(result.shape, indices.shape, 0, indices.rank() - 1);
  append(result.shape, x.shape, batch_rank + depth, x.rank());
  return result;
}

/// The usual reason why a model that works for one image fails for two.
bool has_batch_baked_in(const Shape& from, const Shape& to) {
  if (from.empty() || to.empty() || !is_static(from) || !is_static(to) || from[0] == to[0]) return false;
  return product(from) * to[0] == product(to) * from[0] || product(from) == product(to) * from[0];
}

}  // namespace

Types infer(const op::Reshape& op, const Operands& in) {
  const Shape& from = in.at_most(1)[0].shape;
  if (provably_different(product(from), product(op.shape))) {
    throw invalid("cannot reshape {} to {}{}", to_string(from), to_string(op.shape),
                  has_batch_baked_in(from, op.shape)
                      ? "; that shape is a constant in the model, which seems to have been exported for a fixed batch"
                      : "");
  }
  return {{in[0].dtype, op.shape}};
}

Types infer(const op::Transpose& op, const Operands& in) {
  if (!std::ranges::is_permutation(op.order, iota(0, in.at_most(1)[0].rank()))) {
    throw invalid("{} is not an order of the axes of {}", to_string(op.order), to_string(in[0].shape));
  }
  return {{in[0].dtype, permute(in[0].shape, op.order)}};
}

Types infer(const op::Slice& op, const Operands& in) {
  const Type& x = in.at_most(1)[0];
  expect_length("starts", op.starts.size(), x.rank());
  expect_length("sizes", op.sizes.size(), x.rank());
  expect_length("steps", op.steps.size(), x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (op.steps[axis] == 0) throw invalid("the step along axis {} is 0", axis);
    if (!provably_less(0, op.sizes[axis])) continue;
    for (const Dim& index : {op.starts[axis], op.starts[axis] + (op.sizes[axis] - 1) * op.steps[axis]}) {
      if (provably_less(index, 0) || provably_at_most(x.shape[axis], index)) {
        throw invalid("index {} is out of range for axis {} of {}", to_string(index), axis, to_string(x.shape));
      }
    }
  }
  return {{x.dtype, op.sizes}};
}

Types infer(const op::Concat& op, const Operands& in) {
  Type result = in[0];
  expect_axis(op.axis, result);
  for (size_t i = 1; i < in.size(); ++i) {
    expect_dtype("each part", in[i], result.dtype);
    expect_rank("each part", in[i], result.rank());
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      Dim& size = result.shape[axis];
      if (axis != op.axis && provably_different(size, in[i].shape[axis])) {
        throw invalid("cannot join {} and {} along axis {}", to_string(in[0].shape), to_string(in[i].shape), op.axis);
      }
      size = axis == op.axis ? size + in[i].shape[axis] : better(size, in[i].shape[axis]);
    }
  }
  return {result};
}

Types infer(const op::Expand& op, const Operands& in) {
  expect_broadcasts_to("the input", in.at_most(1)[0].shape, op.shape);
  return {{in[0].dtype, op.shape}};
}

Types infer(const op::Pad& op, const Operands& in) {
  Type result = in.at_most(2)[0];
  in.expect_optional(1, "the padding value", result.dtype, {});
  expect_length("amounts to pad before", op.before.size(), result.rank());
  expect_length("amounts to pad after", op.after.size(), result.rank());
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const Dim kept = result.shape[axis] + min(op.before[axis], 0) + min(op.after[axis], 0);
    result.shape[axis] = result.shape[axis] + op.before[axis] + op.after[axis];
    if (op.mode != op::PadMode::kConstant && provably_at_most(kept, 0) && provably_less(0, result.shape[axis])) {
      throw invalid("axis {} of {} has no elements to repeat", axis, to_string(in[0].shape));
    }
  }
  return {result};
}

Types infer(const op::Gather& op, const Operands& in) {
  const Type& x = in.at_most(2)[0];
  expect_axis(op.axis, x);
  expect_indices("the indices", in[1]);
  Type result{x.dtype, {}};
  append(result.shape, x.shape, 0, op.axis);
  append(result.shape, in[1].shape, 0, in[1].rank());
  append(result.shape, x.shape, op.axis + 1, x.rank());
  return {result};
}

Types infer(const op::GatherElements& op, const Operands& in) {
  return {gathered_elements(op.axis, in.at_most(2)[0], in[1])};
}

Types infer(const op::GatherNd& op, const Operands& in) {
  return {gathered_rows(op.batch_rank, in.at_most(2)[0], in[1])};
}

Types infer(const op::ScatterElements& op, const Operands& in) {
  expect_scatter(op.fn, gathered_elements(op.axis, in.at_most(3)[0], in[1]), in);
  return {in[0]};
}

Types infer(const op::ScatterNd& op, const Operands& in) {
  expect_scatter(op.fn, gathered_rows(0, in.at_most(3)[0], in[1]), in);
  return {in[0]};
}

Types infer(const op::NonZero& op, const Operands& in) {
  expect_dtype("the input", in.at_most(1)[0], DType::kBool);
  return {{DType::kI64, {op.count, in[0].rank()}}};
}

}  // namespace stretto::shape_rules
