// Resizing images, and sampling them at the points of a grid.
#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/shapes.h"
#include "ir/composites/warping.h"

namespace stretto::torch {
namespace {

using op::Interpolation;

enum class Method { kNearest, kNearestExact, kLinear, kCubic, kArea };

/// What the spatial axes are to become.
struct Target {
  Shape sizes;
  /// Null where the ratio of the sizes serves. A scale that is given places the samples, even where it was rounded.
  Values scales;
};

Target target_of(Builder& b, const Call& c, const Item& sizes, const Item& factors) {
  const Value* x = c.value(0);
  const size_t rank = sizes_between(x, 2, x->rank()).size();
  const auto spread = [&](const Item& given) {
    const Items items = given.elements() != nullptr ? *given.elements() : Items(rank, given);
    if (items.size() != rank)
      throw invalid("{} sizes or scales do not suit the shape {}", items.size(), to_string(x->shape()));
    return items;
  };
  Target target;
  for (const Item& factor : spread(factors)) {
    target.scales.push_back(factor.is<None>() ? nullptr : to_scalar(c.memory(), factor, DType::kF64));
  }
  for (const Item& size : spread(sizes)) {
    const auto axis = std::ssize(target.sizes);
    if (size.is<None>() && target.scales[axis] == nullptr) throw invalid("neither a size nor a scale is given");
    if (!size.is<None>()) {
      target.sizes.push_back(to_dim(c.memory(), size));
      continue;
    }
    Value* exact = b.mul(b.size(x->size(axis + 2), DType::kF64), target.scales[axis]);
    target.sizes.push_back(b.read_sizes(b.cast(b.unary(op::UnaryFn::kFloor, exact), DType::kI64), true).at(0));
  }
  return target;
}

/// Whether the size grows by a fixed whole number, which is also the scale.
bool is_whole_multiple(const Dim& old_size, const Dim& new_size, const Value* scale) {
  const Dim factor = old_size == 0 ? 1 : floor_div(new_size, old_size);
  return factor.is_constant() && factor * old_size == new_size &&
         (scale == nullptr || known_sizes(scale) == Shape{factor});
}

/// Each pixel's source is worked out in float32 as PyTorch does it, since a rounding error moves it by a whole pixel.
Value* resize_nearest(Builder& b, Value* x, const Target& target, bool exact) {
  op::Resize repeat{x->shape(), Interpolation::kNearest, op::Coordinates::kAsymmetric, op::Rounding::kFloor};
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    const Dim& size = target.sizes[axis - 2];
    Value* scale = target.scales[axis - 2];
    repeat.sizes[axis] = size;
    if (is_whole_multiple(x->size(axis), size, scale)) continue;
    Value* step = b.div(b.size(x->size(axis), DType::kF32), b.size(size, DType::kF32));
    // An image that keeps or doubles its size does just that, whatever the scale.
    const Dim is_plain =
        exact || x->rank() != 4 ? 0 : max(is_equal(size, x->size(axis)), is_equal(size, x->size(axis) * 2));
    if (scale != nullptr) step = b.select(b.size(is_plain, DType::kBool), step, b.cast(b.div(1, scale), DType::kF32));
    Value* places = b.cast(b.iota(size), DType::kF32);
    Value* sources = b.cast(b.mul(exact ? b.add(places, 0.5) : places, step), DType::kI64);
    x = b.gather(x, b.min(sources, b.size(x->size(axis) - 1)), axis);
  }
  return repeat.sizes == x->shape() ? x : b.apply(repeat, {x});
}

Value* resize_smoothly(Builder& b, Value* x, const Target& target, op::Resize resize) {
  resize.sizes = joined(sizes_between(x, 0, 2), target.sizes);
  Values scales(2, b.scalar(DType::kF32, 1));
  bool are_needed = false;
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    const Dim& size = resize.sizes[axis];
    Value* given = resize.coordinates == op::Coordinates::kAlignCorners ? nullptr : target.scales[axis - 2];
    Value* ratio = b.div(b.size(size, DType::kF32), b.size(x->size(axis), DType::kF32));
    are_needed = are_needed || (given != nullptr && !is_whole_multiple(x->size(axis), size, given));
    // A linear filter leaves alone an axis that keeps its size, whatever the scale.
    const Dim is_kept =
        resize.interpolation == Interpolation::kLinear && !resize.antialias ? is_equal(size, x->size(axis)) : 0;
    scales.push_back(given != nullptr ? b.select(b.size(is_kept, DType::kBool), ratio, b.cast(given, DType::kF32))
                                      : ratio);
  }
  return b.apply(resize, {x, are_needed ? stack(b, scales, 0) : nullptr});
}

Result resize(Builder& b, const Call& c, const Target& target, Method method, bool antialias) {
  if (method == Method::kArea) {
    return c.apply(fmt::format("aten::adaptive_avg_pool{}d", target.sizes.size()),
                   {c.item(0), size_list(target.sizes)});
  }
  if (method == Method::kNearest || method == Method::kNearestExact) {
    return resize_nearest(b, c.value(0), target, method == Method::kNearestExact);
  }
  if (!is_float(c.tensor(0).dtype())) throw unsupported("only floats can be interpolated");
  if (antialias && c.flag("align_corners")) throw unsupported("antialias with align_corners is not supported");
  return resize_smoothly(
      b, c.value(0), target,
      {.interpolation = method == Method::kCubic ? Interpolation::kCubic : Interpolation::kLinear,
       .coordinates = c.flag("align_corners") ? op::Coordinates::kAlignCorners : op::Coordinates::kHalfPixel,
       .cubic_a = antialias ? -0.5F : -0.75F,
       .exclude_outside = antialias,
       .antialias = antialias});
}

/// The scales come as a list, or as one argument for each axis.
template <Method How, bool Antialias = false>
Result upsample(Builder& b, const Call& c) {
  Item factors = c.item("scale_factors");
  if (c.has("scales")) factors = c.item("scales");
  if (c.has("scales_d") || c.has("scales_h") || c.has("scales_w")) {
    const Items all{c.item("scales_d"), c.item("scales_h"), c.item("scales_w")};
    factors = make_list({all.end() - spatial_rank(c), all.end()});
  }
  return resize(b, c, target_of(b, c, c.item("output_size"), factors), How, Antialias);
}

/// What scripts of PyTorch 1.5 and before call for F.interpolate.
Result interpolate(Builder& b, const Call& c) {
  using enum Method;
  const auto method = c.choice<Method>("mode", {{"nearest", kNearest},
                                                {"nearest-exact", kNearestExact},
                                                {"linear", kLinear},
                                                {"bilinear", kLinear},
                                                {"trilinear", kLinear},
                                                {"bicubic", kCubic},
                                                {"area", kArea}});
  Target target = target_of(b, c, c.item("size"), c.item("scale_factor"));
  if (!c.has("recompute_scale_factor") || c.flag("recompute_scale_factor")) std::ranges::fill(target.scales, nullptr);
  return resize(b, c, target, method, c.flag("antialias"));
}

Result grid_sample(Builder& b, const Call& c) {
  constexpr std::array kInterpolations{Interpolation::kLinear, Interpolation::kNearest, Interpolation::kCubic};
  constexpr std::array kBorders{op::Border::kZeros, op::Border::kEdge, op::Border::kReflect};
  const auto mode = static_cast<uint64_t>(c.integer("interpolation_mode"));
  const auto border = static_cast<uint64_t>(c.integer("padding_mode"));
  if (mode >= kInterpolations.size() || border >= kBorders.size()) throw invalid("there is no such mode of sampling");
  const op::GridSample sample{kInterpolations.at(mode), kBorders.at(border), c.flag("align_corners")};
  return b.to_channels_first(b.apply(sample, {b.to_channels_last(c.value(0)), c.value("grid")}));
}

Result make_affine_grid(Builder& b, const Call& c) {
  return affine_grid(b, c.value("theta"), c.sizes("size"), c.flag("align_corners"));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"upsample_nearest1d|upsample_nearest2d|upsample_nearest3d(Tensor input, int[]? output_size, float[]? "
     "scale_factors)",
     upsample<Method::kNearest>},
    {"upsample_nearest1d(Tensor self, int[1] output_size, float? scales=None)", upsample<Method::kNearest>},
    {"upsample_nearest2d(Tensor self, int[2] output_size, float? scales_h=None, float? scales_w=None)",
     upsample<Method::kNearest>},
    {"upsample_nearest3d(Tensor self, int[3] output_size, float? scales_d=None, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kNearest>},
    {"_upsample_nearest_exact1d|_upsample_nearest_exact2d|_upsample_nearest_exact3d(Tensor input, int[]? output_size, "
     "float[]? scale_factors)",
     upsample<Method::kNearestExact>},
    {"_upsample_nearest_exact1d(Tensor self, int[1] output_size, float? scales=None)", upsample<Method::kNearestExact>},
    {"_upsample_nearest_exact2d(Tensor self, int[2] output_size, float? scales_h=None, float? scales_w=None)",
     upsample<Method::kNearestExact>},
    {"_upsample_nearest_exact3d(Tensor self, int[3] output_size, float? scales_d=None, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kNearestExact>},
    {"upsample_linear1d|upsample_bilinear2d|upsample_trilinear3d(Tensor input, int[]? output_size, bool align_corners, "
     "float[]? scale_factors)",
     upsample<Method::kLinear>},
    {"upsample_linear1d(Tensor self, int[1] output_size, bool align_corners, float? scales=None)",
     upsample<Method::kLinear>},
    {"upsample_bilinear2d(Tensor self, int[2] output_size, bool align_corners, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kLinear>},
    {"upsample_trilinear3d(Tensor self, int[3] output_size, bool align_corners, float? scales_d=None, float? "
     "scales_h=None, float? scales_w=None)",
     upsample<Method::kLinear>},
    {"upsample_bicubic2d(Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors)",
     upsample<Method::kCubic>},
    {"upsample_bicubic2d(Tensor self, int[2] output_size, bool align_corners, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kCubic>},
    {"_upsample_bilinear2d_aa(Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors)",
     upsample<Method::kLinear, true>},
    {"_upsample_bilinear2d_aa(Tensor self, int[2] output_size, bool align_corners, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kLinear, true>},
    {"_upsample_bicubic2d_aa(Tensor input, int[]? output_size, bool align_corners, float[]? scale_factors)",
     upsample<Method::kCubic, true>},
    {"_upsample_bicubic2d_aa(Tensor self, int[2] output_size, bool align_corners, float? scales_h=None, float? "
     "scales_w=None)",
     upsample<Method::kCubic, true>},
    {"__interpolate(Tensor input, Any size=None, Any scale_factor=None, str mode='nearest', bool? align_corners=None, "
     "bool? recompute_scale_factor=None, bool antialias=False)",
     interpolate},
    {"grid_sampler|grid_sampler_2d|grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int "
     "padding_mode, bool align_corners=True)",
     grid_sample},
    {"affine_grid_generator(Tensor theta, int[] size, bool align_corners=True)", make_affine_grid},
});

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace stretto::torch
