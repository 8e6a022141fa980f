#include "ir/composites/warping.h"

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/images.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

/// Where each tap of the window reads along one axis, before any offset: [places along that axis..., taps].
Value* tap_coordinates(Builder& b, const op::Window& window, const Shape& places, int64_t axis, DType dtype) {
  const int64_t rank = std::ssize(places);
  Value* taps = b.expand(positions(b, window.kernel[axis], axis, rank), to_shape(window.kernel));
  Value* starts = b.mul(positions(b, places[axis], axis, rank + 1), b.size(window.strides[axis]));
  Value* offsets = b.mul(merge_axes(b, taps, 0, rank), b.size(window.dilations[axis]));
  return b.cast(b.sub(b.add(starts, offsets), b.size(window.pad_before[axis])), dtype);
}

}  // namespace

// Samples the input at each displaced tap, and multiplies the samples by the weights.
Value* deformable_conv(Builder& b, Value* x, Value* weights, const op::Window& window, int64_t groups,
                       const Deformation& deformation) {
  x = widen(b, x);
  weights = widen(b, weights);
  const Shape sizes = spatial_sizes(b.to_channels_last(x), window);
  const int64_t rank = std::ssize(sizes);
  const int64_t taps = product(window.kernel);
  const Dim batch = x->size(0);
  const Dim images = batch * deformation.groups;
  Shape places;
  for (int64_t axis = 0; axis < rank; ++axis) places.push_back(window_output_size(window, axis, sizes[axis]));

  Value* offsets = b.move_axis(b.reshape(widen(b, deformation.offsets), joined({images, taps, rank}, places)), 1, -1);
  Values points;
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* coordinates = b.add(slice_at(b, offsets, 1, axis), tap_coordinates(b, window, places, axis, x->dtype()));
    points.push_back(merge_axes(b, coordinates, 1, rank + 2));
  }
  Value* planes = b.to_channels_last(b.reshape(x, joined({images, floor_div(x->size(1), deformation.groups)}, sizes)));
  Value* samples = sample_at_pixels(b, planes, points);
  samples = b.transpose(b.reshape(samples, {images, product(places), taps, planes->size(-1)}), {0, 3, 2, 1});
  if (deformation.mask != nullptr) {
    samples = b.mul(samples, b.reshape(widen(b, deformation.mask), {images, 1, taps, product(places)}));
  }

  const Dim depth = weights->size(1) * taps;
  Value* y = b.matmul(b.reshape(weights, {groups, floor_div(weights->size(0), groups), depth}),
                      b.reshape(samples, {batch, groups, depth, product(places)}));
  return b.reshape(y, joined({batch, weights->size(0)}, places));
}

Value* affine_grid(Builder& b, Value* theta, const Shape& shape, bool align_corners) {
  if (shape.size() < 3) throw invalid("the size {} has no spatial axes", to_string(shape));
  const Shape sizes(shape.begin() + 2, shape.end());
  Values coordinates;
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    const Dim& size = sizes[axis];
    Value* steps = b.sub(b.mul(positions(b, size, axis, std::ssize(sizes)), 2), b.size(size - 1));
    Value* span = b.size(align_corners ? max(size - 1, 1) : size, theta->dtype());
    coordinates.push_back(b.expand(b.div(b.cast(steps, theta->dtype()), span), sizes));
  }
  coordinates.push_back(b.full(theta->dtype(), sizes, 1));
  Value* points = merge_axes(b, stack(b, coordinates, -1), 0, std::ssize(sizes));
  return split_axis(b, b.apply(op::MatMul{true}, {points, theta}), 1, sizes);
}

}  // namespace stretto
