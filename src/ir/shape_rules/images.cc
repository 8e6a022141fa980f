// Shape rules of convolution, pooling, resampling and detection.
#include "ir/shape_rules.h"
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

void expect_window(const op::Window& window, const Type& x) {
  expect_min_rank("the input", x, 3);
  const int64_t rank = x.rank() - 2;
  expect_length("kernel sizes", window.kernel.size(), rank);
  expect_length("strides", window.strides.size(), rank);
  expect_length("dilations", window.dilations.size(), rank);
  expect_length("amounts to pad before", window.pad_before.size(), rank);
  expect_length("amounts to pad after", window.pad_after.size(), rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (window.kernel[axis] < 1 || window.strides[axis] < 1 || window.dilations[axis] < 1) {
      throw invalid("the kernel {}, strides {} and dilations {} must be positive", to_string(window.kernel),
                    to_string(window.strides), to_string(window.dilations));
    }
  }
}

/// The shape that sliding the window over x gives.
Shape slide(const op::Window& window, const Type& x, const Dim& channels) {
  Shape shape{x.shape[0]};
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const Dim& size = x.shape[axis + 1];
    if (provably_less(window.pad_before[axis], 0) || provably_less(window.pad_after[axis], 0)) {
      throw invalid("the padding {}, {} is negative", to_string(window.pad_before), to_string(window.pad_after));
    }
    shape.push_back(window_output_size(window, axis, size));
    if (provably_less(shape.back(), 1) && provably_less(0, size)) {
      throw invalid("an input of size {} is too small for the kernel {}",
                    to_string(std::span(x.shape).subspan(1, window.kernel.size())), to_string(window.kernel));
    }
  }
  shape.push_back(channels);
  return shape;
}

/// Checks what Conv and ConvTranspose have in common, and returns the shape of the weights.
const Shape& expect_filter(const op::Window& window, int64_t groups, bool transposed, const Operands& in) {
  expect_window(window, in[kData]);
  expect_rank("the weights", in[kWeights], in[kData].rank());
  const Shape& weights = in[kWeights].shape;
  if (provably_different(Shape(weights.begin() + 2, weights.end()), to_shape(window.kernel))) {
    throw invalid("the weights {} do not have the kernel size {}", to_string(weights), to_string(window.kernel));
  }
  if (groups < 1 || (weights[0].is_constant() && weights[0].value() % groups != 0)) {
    throw invalid("the weights {} do not divide into {} groups", to_string(weights), groups);
  }
  const Dim expected = transposed ? weights[0] : weights[1] * groups;
  if (provably_different(in[kData].shape.back(), expected)) {
    throw invalid("the input has {} channels, but the weights {} expect {}", to_string(in[kData].shape.back()),
                  to_string(weights), to_string(expected));
  }
  return weights;
}

}  // namespace

Types infer(const op::Conv& op, const Operands& in) {
  const Shape& weights = expect_filter(op.window, op.groups, false, in);
  return with_epilogue({in[kData].dtype, slide(op.window, in[kData], weights[0])}, op.activation, in);
}

Types infer(const op::ConvTranspose& op, const Operands& in) {
  const op::Window& window = op.window;
  const Shape& weights = expect_filter(window, op.groups, true, in);
  Type result = in[kData];
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    Dim& size = result.shape[axis + 1];
    size = (size - 1) * window.strides[axis] + Dim(window.kernel[axis] - 1) * window.dilations[axis] + 1 -
           window.pad_before[axis] - window.pad_after[axis];
  }
  result.shape.back() = weights[1] * op.groups;
  return with_epilogue(std::move(result), op.activation, in);
}

Types infer(const op::Pool& op, const Operands& in) {
  const Type& x = in.at_most(1)[0];
  expect_window(op.window, x);
  if (op.fn == op::PoolFn::kAverage) expect_float("the input", x);
  if (!op.counted_before.empty() || !op.counted_after.empty()) {
    expect_length("counted amounts before", op.counted_before.size(), x.rank() - 2);
    expect_length("counted amounts after", op.counted_after.size(), x.rank() - 2);
  }
  return {{x.dtype, slide(op.window, x, x.shape.back())}};
}

Types infer(const op::Resize& op, const Operands& in) {
  const Type& x = in.at_most(3)[0];
  expect_length("sizes", op.sizes.size(), x.rank());
  if (op.interpolation != op::Interpolation::kNearest) expect_float("the input", x);
  in.expect_optional(1, "the scales", DType::kF32, {x.rank()});
  in.expect_optional(2, "the region", DType::kF32, {2, x.rank()});
  if (product(x.shape) == 0 && provably_less(0, product(op.sizes))) {
    throw invalid("cannot resize the empty {} to {}", to_string(x.shape), to_string(op.sizes));
  }
  return {{x.dtype, op.sizes}};
}

Types infer(const op::GridSample& /*op*/, const Operands& in) {
  const Type& x = in.at_most(2)[0];
  expect_float("the input", x);
  expect_min_rank("the input", x, 3);
  expect_rank("the grid", in[1], x.rank());
  Shape shape = in[1].shape;
  shape.front() = better(x.shape.front(), shape.front());
  shape.back() = x.rank() - 2;
  expect_type("the grid", in[1], x.dtype, shape);
  if (provably_different(x.shape.front(), shape.front())) {
    throw invalid("the input {} and the grid {} differ in batch size", to_string(x.shape), to_string(in[1].shape));
  }
  shape.back() = x.shape.back();
  if (product(x.shape) == 0 && provably_less(0, product(shape))) {
    throw invalid("cannot sample the empty {}", to_string(x.shape));
  }
  return {{x.dtype, shape}};
}

Types infer(const op::RoiAlign& op, const Operands& in) {
  const Type& x = in.at_most(3)[0];
  expect_float("the input", x);
  expect_rank("the input", x, 4);
  expect_indices("the batch indices", in[2]);
  expect_rank("the batch indices", in[2], 1);
  expect_type("the regions", in[1], x.dtype, {in[2].shape[0], 4});
  if (op.height < 1 || op.width < 1 || op.samples < 0) {
    throw invalid("cannot pool to {} x {} with {} samples", op.height, op.width, op.samples);
  }
  if (x.shape[1] * x.shape[2] == 0 && provably_less(0, in[1].shape[0])) {
    throw invalid("cannot sample the empty {}", to_string(x.shape));
  }
  return {{x.dtype, {in[1].shape[0], op.height, op.width, x.shape[3]}}};
}

Types infer(const op::Nms& op, const Operands& in) {
  const Type& scores = in.at_most(5)[1];
  expect_dtype("the scores", scores, DType::kF32);
  expect_rank("the scores", scores, 3);
  expect_type("the boxes", in[0], DType::kF32, {scores.shape[0], scores.shape[2], 4});
  expect_type("the overlap threshold", in[2], DType::kF32, {});
  in.expect_optional(3, "the score threshold", DType::kF32, {});
  in.expect_optional(4, "the soft sigma", DType::kF32, {});
  if (provably_less(op.limit, 0)) throw invalid("cannot keep {} boxes", to_string(op.limit));
  const Dim rows = scores.shape[0] * scores.shape[1] * min(scores.shape[2], op.limit);
  return {{DType::kI64, {rows, 3}}, {DType::kF32, {rows}}, {DType::kI64, {}}};
}

}  // namespace stretto::shape_rules
