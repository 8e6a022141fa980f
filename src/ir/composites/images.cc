#include "ir/composites/images.h"

#include "base/error.h"
#include "ir/composites/shapes.h"

namespace stretto {

Shape scaled_sizes(Builder& b, const Value* x, Value* scales) {
  if (provably_different(scales->shape(), {x->rank()})) {
    throw invalid("expected {} scales, got the shape {}", x->rank(), to_string(scales->shape()));
  }
  const auto scale = [&](Value* sizes, Value* factors) {
    return b.read_sizes(b.cast(b.unary(op::UnaryFn::kFloor, b.mul(sizes, factors)), DType::kI64), true);
  };
  if (scales->dependence() != Dependence::kNothing) return scale(b.sizes(x->shape(), DType::kF32), scales);
  // Axis by axis, so that one scale that leaves no exact formula does not hide the other sizes.
  Shape sizes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Value* factor = slice_at(b, scales, 0, axis);
    sizes.push_back(known_sizes(factor) == Shape{1} ? x->size(axis)
                                                    : scale(b.size(x->size(axis), DType::kF32), factor)[0]);
  }
  return sizes;
}

Value* centers_to_corners(Builder& b, Value* boxes) {
  const Values parts = split(b, boxes, -1, {2, 2});
  Value* half = b.mul(parts[1], 0.5);
  return b.concat({b.sub(parts[0], half), b.add(parts[0], half)}, -1);
}

Selection select_boxes(Builder& b, const Dim& limit, Values inputs) {
  const Values padded = b.apply_all(op::Nms{limit}, std::move(inputs));
  const Dim count = b.read_sizes(padded[2], true).at(0);
  return {b.slice(padded[0], 0, 0, count), b.slice(padded[1], 0, 0, count)};
}

}  // namespace stretto
