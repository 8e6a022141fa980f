// Resizing, sampling at given points, and the operators of detection.
#include <algorithm>
#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/images.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

using op::Interpolation;

Interpolation interpolation_of(const Call& node, Interpolation fallback) {
  using enum Interpolation;
  return node.choice<Interpolation>("mode", {{"", fallback},
                                             {"nearest", kNearest},
                                             {"linear", kLinear},
                                             {"bilinear", kLinear},
                                             {"cubic", kCubic},
                                             {"bicubic", kCubic}});
}

/// The scales and the region may be null.
Value* apply_resize(Builder& b, op::Resize resize, Value* x, Value* scales, Value* region) {
  // Whole scales are implied by the sizes.
  if (region == nullptr && known_sizes(scales)) scales = nullptr;
  if (scales == nullptr && region == nullptr && resize.sizes == x->shape()) return x;
  const DType dtype = x->dtype();
  if (!is_float(dtype) && resize.interpolation != Interpolation::kNearest) {
    Value* y = apply_resize(b, resize, b.cast(x, size_of(dtype) <= 2 ? DType::kF32 : DType::kF64), scales, region);
    // Cubic interpolation overshoots, and is then rounded into range. Linear interpolation is truncated.
    if (resize.interpolation == Interpolation::kCubic) y = b.unary(op::UnaryFn::kRound, y);
    return saturate(b, y, dtype);
  }
  // Resize has no layout of its own, but one that keeps the second axis is nearly always on channels-first images.
  Ints order = iota(0, x->rank());
  if (x->rank() >= 3 && resize.sizes[1] == x->size(1)) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const auto reordered = [&](Value* y) { return y != nullptr ? b.gather(y, b.sizes(to_shape(order)), -1) : nullptr; };
  resize.sizes = permute(resize.sizes, order);
  return b.transpose(b.apply(resize, {b.transpose(x, order), reordered(scales), reordered(region)}), inverse(order));
}

/// Upsample, and Resize in opset 10.
Items resize_by_scales(Builder& b, const Call& node) {
  const std::vector<float> listed = node.reals("scales");
  Value* scales = listed.empty() ? node.input(1) : b.constant(Tensor::of(DType::kF32, {std::ssize(listed)}, listed));
  op::Resize resize{.interpolation = interpolation_of(node, Interpolation::kNearest),
                    .coordinates = op::Coordinates::kAsymmetric};
  const auto apply = [&](Value* x, Value* factors, op::Rounding rounding) {
    resize.sizes = scaled_sizes(b, x, factors);
    resize.rounding = rounding;
    return apply_resize(b, resize, x, factors, nullptr);
  };
  Value* x = node.input(0);
  if (resize.interpolation != Interpolation::kNearest) return apply(x, scales, op::Rounding::kFloor);
  // The nearest pixel is rounded up along axes that shrink, and down along those that grow.
  return apply(apply(x, b.min(scales, 1), op::Rounding::kCeil), b.max(scales, 1), op::Rounding::kFloor);
}

op::Resize resize_attributes(const Call& node) {
  using enum op::Coordinates;
  using enum op::Rounding;
  return {.interpolation = interpolation_of(node, Interpolation::kNearest),
          .coordinates = node.choice<op::Coordinates>("coordinate_transformation_mode",
                                                      {{"half_pixel", kHalfPixel},
                                                       {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                       {"pytorch_half_pixel", kPytorchHalfPixel},
                                                       {"align_corners", kAlignCorners},
                                                       {"asymmetric", kAsymmetric},
                                                       {"tf_half_pixel_for_nn", kTfHalfPixelForNearest},
                                                       {"tf_crop_and_resize", kCrop}}),
          .rounding = node.choice<op::Rounding>(
              "nearest_mode",
              {{"round_prefer_floor", kHalfDown}, {"round_prefer_ceil", kHalfUp}, {"floor", kFloor}, {"ceil", kCeil}}),
          .cubic_a = node.real("cubic_coeff_a", -0.75F),
          .exclude_outside = node.flag("exclude_outside"),
          .antialias = node.flag("antialias"),
          .outside_value = node.real("extrapolation_value", 0)};
}

/// A float32 vector with the given values at `axes`, and `fill` elsewhere.
Value* for_all_axes(Builder& b, Value* values, const Ints& axes, int64_t rank, double fill) {
  values = b.cast(values, DType::kF32);
  if (axes == iota(0, rank)) return values;
  return b.apply(op::ScatterElements{}, {b.full(DType::kF32, {rank}, fill), b.sizes(to_shape(axes)), values});
}

/// Where a scale gives a fractional size, releases of ONNX differ over opset 19 and later: 1.22 aligns the corners to
/// that size, and 1.24 to the whole one. What PyTorch exports always means the whole one.
void refuse_ambiguous_corners(Builder& b, const Call& node, const Value* x, Value* scales) {
  if (node.opset() < 19 || node.producer().starts_with("pytorch") || known_sizes(scales)) return;
  Value* sizes = b.mul(b.sizes(x->shape(), DType::kF32), scales);
  Value* whole = b.equal(b.unary(op::UnaryFn::kFloor, sizes), b.unary(op::UnaryFn::kCeil, sizes));
  if (contains(b.assume_constant(whole, "the scaled size").to_vector<int64_t>(), 0)) {
    throw unsupported("align_corners is ambiguous with scales that give a fractional size; give sizes instead");
  }
}

Items resize(Builder& b, const Call& node) {
  if (node.opset() < 11) return resize_by_scales(b, node);
  Value* x = node.input(0);
  const int64_t rank = x->rank();
  Ints axes = node.integers("axes", iota(0, rank));
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  op::Resize resize = resize_attributes(node);
  // Opset 11 has no way to leave an input out but to make it empty.
  const auto given = [&](size_t index) {
    return node.optional(index) != nullptr && product(node.input(index)->shape()) != 0;
  };

  Value* region = nullptr;
  if (resize.coordinates == op::Coordinates::kCrop) {
    const Values ends = split_evenly(b, node.input(1), 0, 2);
    region = stack(b, {for_all_axes(b, ends[0], axes, rank, 0), for_all_axes(b, ends[1], axes, rank, 1)}, 0);
  }
  if (!given(3)) {
    Value* scales = for_all_axes(b, node.input(2), axes, rank, 1);
    resize.sizes = scaled_sizes(b, x, scales);
    if (resize.coordinates == op::Coordinates::kAlignCorners) refuse_ambiguous_corners(b, node, x, scales);
    return apply_resize(b, resize, x, scales, region);
  }

  Value* sizes = node.input(3);
  Value* scales = nullptr;
  const auto fit = node.choice<std::optional<op::ReduceFn>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", op::ReduceFn::kMin}, {"not_smaller", op::ReduceFn::kMax}});
  if (fit) {
    Value* before = b.sizes(permute(x->shape(), axes), DType::kF32);
    Value* scale = b.reduce(*fit, b.div(b.cast(sizes, DType::kF32), before), {0});
    sizes = b.cast(b.add(b.mul(before, scale), 0.5), DType::kI64);
    scales = for_all_axes(b, b.expand(scale, before->shape()), axes, rank, 1);
  }
  const Shape wanted = b.read_sizes(sizes, true);
  if (wanted.size() != axes.size()) throw invalid("expected {} sizes, got {}", axes.size(), wanted.size());
  resize.sizes = x->shape();
  for (size_t i = 0; i < axes.size(); ++i) resize.sizes[axes[i]] = wanted[i];
  return apply_resize(b, resize, x, scales, region);
}

Items grid_sample(Builder& b, const Call& node) {
  using enum op::Border;
  const op::GridSample sample{
      interpolation_of(node, Interpolation::kLinear),
      node.choice<op::Border>("padding_mode", {{"zeros", kZeros}, {"border", kEdge}, {"reflection", kReflect}}),
      node.flag("align_corners")};
  Value* x = node.input(0);
  Value* grid = node.input(1);
  const DType common = x->dtype() == grid->dtype() ? x->dtype() : DType::kF64;
  return b.cast(b.to_channels_first(b.apply(sample, {b.to_channels_last(b.cast(x, common)), b.cast(grid, common)})),
                x->dtype());
}

Items affine_grid(Builder& b, const Call& node) {
  Value* theta = widen(b, node.input(0));
  const Shape shape = b.read_sizes(node.input(1), true);
  if (shape.size() < 3) throw invalid("the size must list the batch, the channels and the spatial axes");
  const Shape sizes(shape.begin() + 2, shape.end());
  const int64_t rank = std::ssize(sizes);
  const int64_t inset = node.flag("align_corners") ? 0 : 1;
  Values coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    Value* doubled = b.cast(b.add(b.mul(positions(b, sizes[axis], axis, rank), 2), b.size(inset)), theta->dtype());
    Value* span = b.size(max(sizes[axis] - 1 + inset, 1), theta->dtype());
    coordinates.push_back(b.expand(b.sub(b.div(doubled, span), 1), sizes));
  }
  coordinates.push_back(b.full(theta->dtype(), sizes, 1));
  Value* points = merge_axes(b, stack(b, coordinates, -1), 0, rank);
  Value* moved = b.apply(op::MatMul{.transpose_b = true}, {points, theta});
  return b.cast(split_axis(b, moved, 1, sizes), node.input(0)->dtype());
}

Items roi_align(Builder& b, const Call& node) {
  const bool half_pixel = node.choice<bool>(
      "coordinate_transformation_mode", {{"", node.opset() >= 16}, {"half_pixel", true}, {"output_half_pixel", false}});
  const op::RoiAlign align{node.choice<op::PoolFn>("mode", {{"avg", op::PoolFn::kAverage}, {"max", op::PoolFn::kMax}}),
                           node.integer("output_height", 1),
                           node.integer("output_width", 1),
                           node.integer("sampling_ratio", 0),
                           node.real("spatial_scale", 1),
                           half_pixel};
  // Models use 0 or 2. A run takes the square of it for each bin, and would never end for a damaged number.
  constexpr int64_t kMaxSamples = 1024;
  if (align.samples > kMaxSamples) throw over_limit("the sampling_ratio {} is above {}", align.samples, kMaxSamples);
  return b.to_channels_first(b.apply(align, {b.to_channels_last(node.input(0)), node.input(1), node.input(2)}));
}

Items roi_pool(Builder& b, const Call& node) {
  const Ints bins = node.integers("pooled_shape");
  if (bins.size() != 2 || node.input(0)->rank() != 4)
    throw invalid("the input and pooled_shape must have 2 spatial axes");
  return b.to_channels_first(max_roi_pool(b, b.to_channels_last(node.input(0)), node.input(1), bins[0], bins[1],
                                          node.real("spatial_scale", 1)));
}

Items non_max_suppression(Builder& b, const Call& node) {
  Value* boxes = node.flag("center_point_box") ? centers_to_corners(b, node.input(0)) : node.input(0);
  const Dim limit = node.optional(2) != nullptr ? min(max(node.size(2, false), 0), kMaxSize) : 0;
  Value* overlap = node.optional(3) != nullptr ? node.scalar(3) : b.scalar(DType::kF32, 0);
  return select_boxes(b, limit, {boxes, node.input(1), overlap, node.optional_scalar(4)}).rows;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", affine_grid},
    {"GridSample", grid_sample},
    {"MaxRoiPool", roi_pool},
    {"NonMaxSuppression", non_max_suppression},
    {"Resize", resize},
    {"RoiAlign", roi_align},
    {"Upsample", resize_by_scales},
});

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace stretto::onnx
