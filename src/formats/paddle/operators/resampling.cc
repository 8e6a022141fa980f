// Resizing images, and sampling them at given points.
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/rows.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/images.h"
#include "ir/composites/shapes.h"
#include "ir/composites/warping.h"

namespace stretto::paddle {
namespace {

using op::Coordinates;
using op::Interpolation;

/// What an image that is channels last is to become.
struct Target {
  Shape shape;
  /// float32, one for each axis. Null where the ratio of the sizes places the samples.
  Value* scales = nullptr;
};

/// Null if there are none. A file writes 0 or less for none.
Value* given_scales(Builder& b, const Call& c, int64_t spatial_rank) {
  if (!c.has("Scale")) {
    const std::vector<float> listed = c.reals("scale");
    if (listed.empty() || listed[0] <= 0) return nullptr;
  }
  Value* one = b.full(DType::kF32, {1}, 1);
  return b.concat({one, b.expand(c.vector("Scale|scale", DType::kF32), {spatial_rank}), one}, 0);
}

Target target_of(Builder& b, const Call& c, const Value* x) {
  constexpr std::array<Key, 3> kListed{"out_d", "out_h", "out_w"};
  const int64_t rank = x->rank() - 2;
  if (rank < 1 || rank > std::ssize(kListed)) throw invalid("the input cannot have rank {}", x->rank());
  Value* scales = c.has("SizeTensor") ? nullptr : given_scales(b, c, rank);
  Shape sizes = c.sizes("SizeTensor|OutSize", true);
  if (sizes.empty() && scales == nullptr) {
    for (const Key key : std::span(kListed).last(rank)) sizes.emplace_back(c.integer(key));
  }
  // The first version of these operators uses a scale only for the sizes.
  const bool keeps_scales = !c.is_legacy() || c.kind().ends_with("_v2");
  return {sizes.empty() ? scaled_sizes(b, x, scales) : joined(joined({x->size(0)}, sizes), {x->size(-1)}),
          keeps_scales ? scales : nullptr};
}

/// Whether the axis grows by a fixed whole number, which is also its scale.
bool is_whole_multiple(Builder& b, const Value* x, const Target& target, int64_t axis) {
  const Dim factor = x->size(axis) == 0 ? 1 : floor_div(target.shape[axis], x->size(axis));
  return factor.is_constant() && factor * x->size(axis) == target.shape[axis] &&
         (target.scales == nullptr || known_sizes(slice_at(b, target.scales, 0, axis)) == Shape{factor});
}

/// A bool scalar. Paddle copies an image that keeps its size, whatever the scales.
Value* keeps_size(Builder& b, const Value* x, const Target& target) {
  return b.reduce(op::ReduceFn::kMin, b.equal(b.sizes(x->shape()), b.sizes(target.shape)), {0}, false);
}

/// Each pixel's source is worked out in float32 as Paddle does it, since a rounding error moves it by a whole pixel.
Value* nearest_sources(Builder& b, const Value* x, const Target& target, int64_t axis, bool aligns_corners) {
  const int64_t corner = aligns_corners ? 1 : 0;
  Value* step =
      b.div(b.size(x->size(axis) - corner, DType::kF32), b.size(max(target.shape[axis] - corner, 1), DType::kF32));
  if (target.scales != nullptr && !aligns_corners) {
    step = b.select(keeps_size(b, x, target), step, b.div(1, slice_at(b, target.scales, 0, axis)));
  }
  Value* places = b.mul(b.cast(b.iota(target.shape[axis]), DType::kF32), step);
  if (aligns_corners) places = b.add(b.cast(places, DType::kF64), 0.5);
  return b.min(b.cast(places, DType::kI64), b.size(x->size(axis) - 1));
}

Items resize_nearest(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  const Target target = target_of(b, c, x);
  if (std::ssize(target.shape) != x->rank()) throw invalid("the sizes do not suit the input's rank {}", x->rank());
  const bool aligns_corners = c.flag("align_corners", true);
  Value* y = x;
  for (int64_t axis = 1; axis < x->rank() - 1; ++axis) {
    if (!aligns_corners && is_whole_multiple(b, x, target, axis)) continue;
    y = b.gather(y, nearest_sources(b, x, target, axis, aligns_corners), axis);
  }
  const op::Resize repeat{target.shape, Interpolation::kNearest, Coordinates::kAsymmetric, op::Rounding::kFloor};
  return from_image(b, c, y->shape() == target.shape ? y : b.apply(repeat, {y}));
}

/// Paddle samples an axis that shrinks to one pixel at its very edge, as an endless scale would.
Value* with_lone_pixels_at_the_edge(Builder& b, const Value* x, const Shape& shape, Value* scales) {
  constexpr double kEndless = 1e30;
  Value* before = b.sizes(x->shape(), DType::kF32);
  Value* after = b.sizes(shape, DType::kF32);
  if (scales == nullptr) scales = b.div(b.max(after, 1), b.max(before, 1));
  return b.select(b.min(b.equal(after, 1), b.less(1, before)), b.scalar(DType::kF32, kEndless), scales);
}

template <Interpolation How>
Items resize_smoothly(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  const Target target = target_of(b, c, x);
  op::Resize resize{target.shape, How, Coordinates::kPytorchHalfPixel};
  if (How == Interpolation::kLinear && c.integer("align_mode", 1) != 0) resize.coordinates = Coordinates::kAsymmetric;
  if (c.flag("align_corners", true)) resize.coordinates = Coordinates::kAlignCorners;

  bool needs_scales = false;
  for (int64_t axis = 1; target.scales != nullptr && axis < std::ssize(target.shape) - 1; ++axis) {
    needs_scales = needs_scales || !is_whole_multiple(b, x, target, axis);
  }
  needs_scales = needs_scales && resize.coordinates != Coordinates::kAlignCorners;
  Value* scales = needs_scales ? b.select(keeps_size(b, x, target), b.scalar(DType::kF32, 1), target.scales) : nullptr;
  if (How == Interpolation::kCubic && resize.coordinates != Coordinates::kAlignCorners) {
    resize.coordinates = Coordinates::kHalfPixel;
    scales = with_lone_pixels_at_the_edge(b, x, target.shape, scales);
  }
  return from_image(b, c, b.apply(resize, {x, scales}));
}

Items grid_sample(Builder& b, const Call& c) {
  using op::Border;
  const op::GridSample sample{
      c.choice<Interpolation>("mode", {{"bilinear", Interpolation::kLinear}, {"nearest", Interpolation::kNearest}}),
      c.choice<Border>("padding_mode",
                       {{"zeros", Border::kZeros}, {"border", Border::kEdge}, {"reflection", Border::kReflect}}),
      c.flag("align_corners", true)};
  return b.to_channels_first(b.apply(sample, {b.to_channels_last(c.input("X")), c.input("Grid")}));
}

Items make_affine_grid(Builder& b, const Call& c) {
  return affine_grid(b, c.input("Theta"), c.sizes("OutputShape|output_shape", true), c.flag("align_corners", true));
}

/// The image that each region lies in.
Value* images_of_regions(Builder& b, const Call& c) {
  Value* ends = c.has("RoisNum") ? cumulative(b, op::ReduceFn::kSum, c.vector("RoisNum"), 0, false, false)
                                 : slice_range(b, c.lod("ROIs"), 0, 1, kMaxSize);
  return owners_of_rows(b, ends, c.input("ROIs")->size(0));
}

Items roi_align(Builder& b, const Call& c) {
  const op::RoiAlign align{op::PoolFn::kAverage,         c.integer("pooled_height", 1),
                           c.integer("pooled_width", 1), std::max<int64_t>(c.integer("sampling_ratio", 0), 0),
                           c.real("spatial_scale", 1),   c.flag("aligned")};
  return b.to_channels_first(
      b.apply(align, {b.to_channels_last(c.input("X")), c.input("ROIs"), images_of_regions(b, c)}));
}

Items roi_pool(Builder& b, const Call& c) {
  Value* boxes = c.input("ROIs");
  Value* regions = b.concat({b.unsqueeze(b.cast(images_of_regions(b, c), boxes->dtype()), {1}), boxes}, 1);
  return b.to_channels_first(max_roi_pool(b, b.to_channels_last(c.input("X")), regions, c.integer("pooled_height", 1),
                                          c.integer("pooled_width", 1), c.real("spatial_scale", 1)));
}

constexpr std::string_view kResize = "X OutSize SizeTensor Scale -> Out";

constexpr auto kOperators = std::to_array<Operator>({
    {"affine_grid", "affine_grid", "Theta OutputShape -> Output", make_affine_grid},
    {"bicubic_interp bicubic_interp_v2", "bicubic_interp", kResize, resize_smoothly<Interpolation::kCubic>},
    {"linear_interp linear_interp_v2 bilinear_interp bilinear_interp_v2 trilinear_interp trilinear_interp_v2",
     "linear_interp bilinear_interp trilinear_interp", kResize, resize_smoothly<Interpolation::kLinear>},
    {"grid_sampler", "grid_sample", "X Grid -> Output", grid_sample},
    {"nearest_interp nearest_interp_v2", "nearest_interp", kResize, resize_nearest},
    {"roi_align", "roi_align", "X ROIs RoisNum -> Out", roi_align, LodUse::kConsumes},
    {"roi_pool", "roi_pool", "X ROIs RoisNum -> Out", roi_pool, LodUse::kConsumes},
});

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace stretto::paddle
