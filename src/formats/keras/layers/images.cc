// Image preprocessing: resizing, cropping and contrast.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "formats/tensorflow/apply.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using op::ReduceFn;

constexpr int64_t kLevels = 256;
constexpr double kBrightest = kLevels - 1;

Shape target_sizes(const Call& call) {
  const Shape sizes{call["height"].integer(), call["width"].integer()};
  if (provably_less(min(sizes[0], sizes[1]), 1)) throw invalid("the size {} is not positive", to_string(sizes));
  return sizes;
}

/// The height and the width that each would need, beside the other as it is, for the aspect ratio of `sizes`.
Shape sizes_at_ratio(const Value* x, const Shape& sizes) {
  return {floor_div(x->size(2) * sizes[0], sizes[1]), floor_div(x->size(1) * sizes[1], sizes[0])};
}

Value* central_part(Builder& b, Value* x, const Shape& sizes) {
  for (const int64_t axis : {1, 2})
    x = b.slice(x, axis, floor_div(x->size(axis) - sizes[axis - 1], 2), sizes[axis - 1]);
  return x;
}

Value* crop_to_ratio(Builder& b, Value* x, const Shape& sizes) {
  const Shape fitting = sizes_at_ratio(x, sizes);
  return central_part(b, x, {max(min(x->size(1), fitting[0]), 1), max(min(x->size(2), fitting[1]), 1)});
}

Value* pad_to_ratio(Builder& b, Value* x, const Shape& sizes, double fill) {
  const Shape fitting = sizes_at_ratio(x, sizes);
  for (const int64_t axis : {1, 2}) {
    const Dim margin = floor_div(max(fitting[axis - 1] - x->size(axis), 0), 2);
    x = pad_axis(b, x, axis, margin, margin, b.scalar(x, fill));
  }
  return x;
}

Value* crop_and_resize(Builder& b, Value* x, const Shape& sizes) {
  return b.cast(resize_images(b, crop_to_ratio(b, x, sizes), sizes, "bilinear"), x->dtype());
}

/// Keras 3 returns integer pictures to their type.
Results resizing(Builder& b, const Call& call) {
  Value* x = call.since(kKeras3) ? call.input() : call.real_input();
  Value* y = on_images(b, call, x, [&](Value* images) { return resize_as_asked(b, call, images, target_sizes(call)); });
  if (is_float(x->dtype()) || y->dtype() == x->dtype()) return b.cast(y, x->dtype());
  return saturate(b, b.unary(op::UnaryFn::kRound, y), x->dtype());
}

/// A picture that is too small is enlarged.
Results center_crop(Builder& b, const Call& call) {
  const Shape sizes = target_sizes(call);
  return on_images(b, call, call.real_input(), [&](Value* x) {
    const Dim is_small = max(is_less(x->size(1), sizes[0]), is_less(x->size(2), sizes[1]));
    const auto seen = [&](const Capture& capture) { return capture ? capture(x) : x; };
    return conditional(
        b, b.cast(b.size(is_small), DType::kBool),
        [&](Builder& inner, const Capture& capture) { return Values{crop_and_resize(inner, seen(capture), sizes)}; },
        [&](Builder& inner, const Capture& capture) { return Values{central_part(inner, seen(capture), sizes)}; })[0];
  });
}

Results random_crop(Builder& b, const Call& call) {
  constexpr Version kLeavesPicturesAlone{3, 8};
  if (call.scope().is_training()) throw unsupported("it is called with training=True, so it is random");
  if (call.since(kLeavesPicturesAlone)) return call.input();
  const Shape sizes = target_sizes(call);
  return on_images(b, call, call.real_input(), [&](Value* x) {
    if (!call.since(kKeras3)) return crop_and_resize(b, x, sizes);
    // Keras 3 took the corner of the largest central part with the right ratio, and cut the wanted size from there.
    const Value* central = crop_to_ratio(b, x, sizes);
    const Shape corner{floor_div(x->size(1) - central->size(1), 2), floor_div(x->size(2) - central->size(2), 2)};
    return b.slice(b.slice(x, 1, corner[0], sizes[0]), 2, corner[1], sizes[1]);
  });
}

// ---- Contrast ----

/// Applies a function of pictures from 0 to 255 to pictures in the call's "value_range".
Value* in_levels(Builder& b, const Call& call, Value* x, const std::function<Value*(Value*)>& function) {
  const std::vector<double> range = call["value_range"].tensor().to_vector<double>();
  if (range.size() != 2) throw invalid("value_range is no pair");
  if (range[0] == 0 && range[1] == kBrightest) return function(x);
  const double span = range[1] - range[0];
  Value* y = function(b.mul(b.div(b.sub(x, range[0]), span), kBrightest));
  return b.add(b.mul(b.div(y, kBrightest), span), range[0]);
}

Value* within_levels(Builder& b, Value* x) { return b.unary({op::UnaryFn::kClamp, 0, kBrightest}, x); }

Results auto_contrast(Builder& b, const Call& call) {
  Value* x = call.real_input();
  Value* y = in_levels(b, call, x, [&](Value* levels) {
    Value* low = b.reduce(ReduceFn::kMin, levels, {1, 2});
    Value* scale = b.div(kBrightest, b.sub(b.reduce(ReduceFn::kMax, levels, {1, 2}), low));
    return within_levels(b, b.sub(b.mul(levels, scale), b.mul(low, scale)));
  });
  return b.select(b.is_nan(y), x, y);
}

/// [N, rows, columns, C, levels]: for each tile of `pixels`, the new value of each level.
Value* tile_curves(Builder& b, Value* pixels, const Ints& grid, double clip_limit) {
  const Shape tile{floor_div(pixels->size(1), grid[0]), floor_div(pixels->size(2), grid[1])};
  Value* tiles = b.reshape(pixels, {pixels->size(0), grid[0], tile[0], grid[1], tile[1], pixels->size(3)});
  tiles = merge_axes(b, b.transpose(tiles, {0, 1, 3, 5, 2, 4}), 4, 6);
  Value* counts = b.apply(op::ScatterElements{4, op::ScatterFn::kAdd},
                          {b.full(DType::kF32, joined(sizes_between(tiles, 0, 4), {kLevels}), 0), tiles,
                           b.full(DType::kF32, tiles->shape(), 1)});
  Value* area = b.cast(b.size(product(tile)), DType::kF32);
  if (clip_limit > 0) {
    Value* clipped = b.min(counts, b.mul(area, clip_limit / kLevels));
    counts = b.add(clipped, b.reduce(ReduceFn::kMean, b.sub(counts, clipped), {-1}));
  }
  Value* sums = b.apply(op::Cumulative{ReduceFn::kSum, 4}, {counts});
  Value* least = b.slice(sums, -1, 0, 1);
  Value* spread = b.sub(area, least);
  return within_levels(
      b, b.div(b.mul(b.sub(sums, least), kBrightest), masked(b, spread, b.cast(spread, DType::kBool), 1)));
}

/// Each pixel blends the curves of the four tiles whose centres lie around it.
Value* equalize_tiles(Builder& b, Value* x, const Ints& grid, double clip_limit) {
  Value* pixels = b.cast(within_levels(b, x), DType::kI64);
  Value* padded = pixels;
  for (const int64_t axis : {1, 2}) {
    const Dim extra = ceil_div(x->size(axis), grid[axis - 1]) * grid[axis - 1] - x->size(axis);
    padded = b.concat({padded, b.slice(flip(b, padded, axis), axis, 0, extra)}, axis);
  }
  Value* curves = tile_curves(b, padded, grid, clip_limit);
  const std::function<Value*(int64_t, Value*)> blend = [&](int64_t axis, Value* tile) {
    if (axis == 3) {
      Value* curve = b.add(b.mul(tile, b.size(x->size(3))), b.iota(x->size(3)));
      return b.gather(merge_axes(b, curves, 0, 5), b.add(b.mul(curve, kLevels), pixels), 0);
    }
    const auto count = static_cast<double>(grid[axis - 1]);
    Value* length = b.cast(b.size(floor_div(padded->size(axis), grid[axis - 1])), DType::kF32);
    Value* place = b.sub(b.div(b.cast(positions(b, x->size(axis), axis, 4), DType::kF32), length), 0.5);
    Value* before = b.unary(op::UnaryFn::kFloor, place);
    const auto side = [&](Value* index) {
      return blend(axis + 1, b.add(b.mul(tile, count), b.cast(b.min(b.max(index, 0), count - 1), DType::kI64)));
    };
    Value* first = side(before);
    return b.add(first, b.mul(b.sub(side(b.add(before, 1)), first), b.sub(place, before)));
  };
  return blend(1, positions(b, x->size(0), 0, 4));
}

Results clahe(Builder& b, const Call& call) {
  const Ints grid = call["tile_grid_size"].integers(2);
  if (grid.size() != 2 || grid[0] < 1 || grid[1] < 1)
    throw invalid("tile_grid_size {} is no pair of sizes", to_string(grid));
  return on_images(b, call, call.input(), [&](Value* x) {
    const auto equalize = [&](Value* levels) { return equalize_tiles(b, levels, grid, call["clip_limit"].real()); };
    return b.cast(in_levels(b, call, b.cast(x, DType::kF32), equalize), x->dtype());
  });
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Resizing", resizing,
     "inputs height width interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value "
     "data_format"},
    {"CenterCrop", center_crop, "inputs height width data_format"},
    {"RandomCrop", random_crop, "inputs height width data_format"},
    {"AutoContrast", auto_contrast, "inputs value_range=[0,255] data_format"},
    {"ContrastLimitedAdaptiveHistogramEqualization", clahe,
     "inputs value_range=[0,255] clip_limit=4 tile_grid_size=8 data_format"},
});

}  // namespace

Value* on_images(Builder& b, const Call& call, Value* x, const std::function<Value*(Value*)>& function) {
  if (x->rank() != 3 && x->rank() != 4)
    throw invalid("the input {} is no image or batch of images", to_string(x->shape()));
  Value* y = call.from_channels_last(function(call.to_channels_last(x->rank() == 3 ? b.unsqueeze(x, {0}) : x)));
  return x->rank() == 3 ? b.squeeze(y, {0}) : y;
}

Value* resize_images(Builder& b, Value* x, const Shape& sizes, const std::string& method, bool antialias) {
  struct Method {
    std::string_view name;
    std::string_view plain_operator;
    std::string_view kernel;
  };
  static constexpr auto kMethods = std::to_array<Method>({
      {"nearest", "ResizeNearestNeighbor", ""},
      {"area", "ResizeArea", ""},
      {"bilinear", "ResizeBilinear", "triangle"},
      {"bicubic", "ResizeBicubic", "keyscubic"},
      {"lanczos3", "", "lanczos3"},
      {"lanczos5", "", "lanczos5"},
      {"gaussian", "", "gaussian"},
      {"mitchellcubic", "", "mitchellcubic"},
  });
  const auto found = std::ranges::find(kMethods, method, &Method::name);
  if (found == kMethods.end()) throw unsupported("the interpolation {} is not supported", quote(method));
  if (x->rank() != 4 || sizes.size() != 2)
    throw invalid("cannot resize {} to {}", to_string(x->shape()), to_string(sizes));
  Value* wanted = b.sizes(sizes, DType::kI64);
  if (!found->plain_operator.empty() && (!antialias || found->kernel.empty())) {
    return tensorflow::apply_operator(b, found->plain_operator, {{"half_pixel_centers", int64_t{1}}}, {x, wanted})
        .at(0);
  }
  Value* scales = b.div(b.cast(wanted, DType::kF32), b.cast(b.sizes(sizes_between(x, 1, 3)), DType::kF32));
  const tensorflow::AttributeValues filter{{"kernel_type", std::string(found->kernel)},
                                           {"antialias", int64_t{antialias}}};
  return tensorflow::apply_operator(b, "ScaleAndTranslate", filter, {x, wanted, scales, b.full(DType::kF32, {2}, 0)})
      .at(0);
}

Value* resize_as_asked(Builder& b, const Call& call, Value* x, const Shape& sizes) {
  if (sizes.size() != 2) throw invalid("the size {} is no height and width", to_string(sizes));
  if (call["crop_to_aspect_ratio"].flag()) {
    x = crop_to_ratio(b, x, sizes);
  } else if (call["pad_to_aspect_ratio"].flag()) {
    x = pad_to_ratio(b, x, sizes, call["fill_value"].real(0));
  }
  return resize_images(b, x, sizes, call["interpolation"].text("bilinear"), call["antialias"].flag());
}

Definitions image_layers() { return kLayers; }

}  // namespace stretto::keras
