// Reading and assigning slices.
#include <array>
#include <limits>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/size_folding.h"

namespace stretto::paddle {
namespace {

/// What is taken along one axis. The bounds are int64 scalars.
struct Range {
  Value* start = nullptr;  ///< Null for the whole axis.
  Value* end = nullptr;
  int64_t step = 1;
  bool is_index = false;  ///< The axis goes away.
};

/// An element of a vector, which stays known though its neighbours are not.
Value* element(Builder& b, Value* vector, int64_t index) {
  const PartialSizes known = partly_known_sizes(vector);
  return index < std::ssize(known) && known[index] ? b.size(*known[index]) : slice_at(b, vector, 0, index);
}

/// One for each axis of x.
std::vector<Range> ranges_of(Builder& b, const Call& c, const Value* x) {
  const Ints axes = c.integers("axes");
  Value* starts = c.vector("StartsTensor|StartsTensorList|starts");
  Value* ends = c.vector("EndsTensor|EndsTensorList|ends");
  Ints steps = c.integers("StridesTensor|StridesTensorList|strides|StepsTensorList|steps");
  steps.resize(axes.size(), 1);
  std::vector<Range> ranges(x->rank());
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Range& range = ranges[normalize_axis(axes[i], x->rank())] = {element(b, starts, i), element(b, ends, i), steps[i]};
    // Going backwards, Paddle 2 writes -1 for "to the front".
    if (c.is_legacy() && range.step < 0 && known_sizes(range.end) == Shape{-1}) {
      range.end = b.size(std::numeric_limits<int32_t>::min());
    }
  }
  for (const int64_t axis : c.integers("decrease_axis|decrease_axes")) {
    Range& range = ranges[normalize_axis(axis, x->rank())];
    if (range.start == nullptr) range.start = b.size(0);
    range.is_index = true;
  }
  return ranges;
}

Value* take(Builder& b, Value* x, int64_t axis, const Range& range) {
  if (range.start == nullptr) return x;
  if (!range.is_index) {
    const Shape bounds = b.read_sizes(stack(b, {range.start, range.end}, 0));
    return slice_range(b, x, axis, bounds[0], bounds[1], range.step);
  }
  // A loop's counter would need a plan for each of its values, if it became a size.
  const std::optional<Shape> index = known_sizes(range.start);
  if (!index || !index->at(0).is_constant()) return b.gather(x, range.start, axis);
  return slice_at(b, x, axis, index->at(0).value() < 0 ? index->at(0) + x->size(axis) : index->at(0));
}

Items slice(Builder& b, const Call& c) {
  if (std::holds_alternative<Array>(c.item("Input"))) return slice_array(b, c, c.declared_result().is_array);
  Value* x = c.input("Input");
  const std::vector<Range> ranges = ranges_of(b, c, x);
  for (int64_t axis = x->rank() - 1; axis >= 0; --axis) x = take(b, x, axis, ranges[axis]);
  return x;
}

Items crop(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const Shape sizes = c.has("Y") ? c.input("Y")->shape() : c.sizes("ShapeTensor|Shape|shape");
  Shape offsets = c.sizes("OffsetsTensor|Offsets|offsets", true);
  offsets.resize(sizes.size(), 0);
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    x = b.slice(x, axis, offsets[axis], sizes[axis] == -1 ? x->size(axis) - offsets[axis] : sizes[axis]);
  }
  return x;
}

/// Where the slice's elements lie in the flattened x, in the slice's shape.
Value* flat_positions(Builder& b, const Value* x, std::span<const Range> ranges, const Ints& new_axes) {
  Value* places = b.size(0);
  auto new_axis = new_axes.begin();
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    for (; new_axis != new_axes.end() && *new_axis <= axis; ++new_axis) places = b.unsqueeze(places, {-1});
    Value* own = take(b, b.iota(x->size(axis)), 0, ranges[axis]);
    places = b.mul(own->rank() > 0 ? b.unsqueeze(places, {-1}) : places, b.size(x->size(axis)));
    places = b.add(places, own);
  }
  return b.reshape(places, joined(places->shape(), Shape(new_axes.end() - new_axis, 1)));
}

Value* fit(Builder& b, Value* value, const Shape& shape) {
  while (value->rank() > std::ssize(shape)) value = b.squeeze(value, {0});
  return b.expand(value, shape);
}

Items set_value(Builder& b, const Call& c) {
  constexpr Key kValues = "values|fp32_values|fp64_values|int32_values|int64_values|bool_values|fp16_values";
  Value* x = c.input("Input");
  Value* value = c.has("ValueTensor") ? b.cast(c.input("ValueTensor"), x->dtype())
                                      : b.reshape(c.vector(kValues, x->dtype()), c.sizes("shape"));
  if (!c.has("axes|none_axes")) return fit(b, value, x->shape());
  Value* places = flat_positions(b, x, ranges_of(b, c, x), c.integers("none_axes"));
  const auto flat = [&](Value* y) { return merge_axes(b, y, 0, y->rank()); };
  return b.reshape(b.apply(op::ScatterElements{}, {flat(x), flat(places), flat(fit(b, value, places->shape()))}),
                   x->shape());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"crop crop_tensor", "crop", "X Shape Offsets -> Out", crop},
    {"set_value", "set_value", "Input starts ends steps -> Out", set_value},
    {"", "set_value_with_tensor", "Input ValueTensor starts ends steps -> Out", set_value},
    {"slice strided_slice", "slice strided_slice", "Input StartsTensor EndsTensor StridesTensor -> Out", slice},
});

}  // namespace

Operators slicing_operators() { return kOperators; }

}  // namespace stretto::paddle
