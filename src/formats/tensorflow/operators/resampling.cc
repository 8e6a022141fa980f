// Resizing and cropping images. Coordinates are computed in float32 and in TensorFlow's order, as its rounding decides
// which pixel is nearest, and whether a point lies outside.
#include <array>
#include <numbers>

#include "formats/tensorflow/operators.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::ReduceFn;
using op::UnaryFn;

Value* real_size(Builder& b, const Dim& size) { return b.size(size, DType::kF32); }
/// float32 0, 1, ..., count - 1, as a column.
Value* column(Builder& b, const Dim& count) { return b.cast(positions(b, count, 0, 2), DType::kF32); }
Value* row(Builder& b, const Dim& count) { return b.cast(b.iota(count), DType::kF32); }
Value* floor_of(Builder& b, Value* x) { return b.unary(UnaryFn::kFloor, x); }
Value* within(Builder& b, Value* x, const Dim& size) { return b.min(b.max(x, 0), real_size(b, size - 1)); }

Shape new_sizes(const Call& node, size_t input) {
  Shape sizes = node.sizes(input);
  if (sizes.size() != 2) throw invalid("the new size must be a height and a width, not {}", to_string(sizes));
  return sizes;
}

/// How far apart the new pixels lie, in old ones.
Value* spacing(Builder& b, const Call& node, const Dim& from, const Dim& to) {
  const Dim corner = node.flag("align_corners") ? is_less(1, to) : 0;
  return b.div(real_size(b, from - corner), real_size(b, to - corner));
}

/// Makes float32 [new size, old size]: what each new pixel takes of each old one, along axis 1 or 2.
using Weigher = std::function<Value*(int64_t axis, const Dim& from, const Dim& to)>;

Value* resize_by_weights(Builder& b, const Call& node, const Weigher& weigh) {
  Value* x = b.cast(node.input(0, 4), DType::kF32);
  const Shape sizes = new_sizes(node, 1);
  for (const int64_t axis : {1, 2}) {
    Value* weights = b.transpose(weigh(axis, x->size(axis), sizes[axis - 1]), {1, 0});
    x = b.move_axis(b.matmul(b.move_axis(x, axis, -1), weights), -1, axis);
  }
  return x;
}

/// Rows that weigh next to nothing become 0.
Value* normalized(Builder& b, Value* weights) {
  Value* totals = b.reduce(ReduceFn::kSum, weights, {1});
  return b.select(b.less(b.unary(UnaryFn::kAbs, totals), 1e-35), b.scalar(totals, 0), b.div(weights, totals));
}

// ---- Filters, of a distance that is not negative ----

Value* polynomial(Builder& b, Value* x, const std::array<double, 4>& coefficients) {
  Value* sum = b.scalar(x, 0);
  for (const double coefficient : coefficients) sum = b.add(b.mul(sum, x), coefficient);
  return sum;
}

Value* up_to(Builder& b, Value* x, double radius, Value* weight) {
  return b.select(b.less(x, radius), weight, b.scalar(x, 0));
}

Value* cubic(Builder& b, Value* x, const std::array<double, 4>& near, const std::array<double, 4>& far) {
  return b.select(b.less(x, 1), polynomial(b, x, near), up_to(b, x, 2, polynomial(b, x, far)));
}

Value* keys_cubic(Builder& b, Value* x, double a) {
  return cubic(b, x, {a + 2, -a - 3, 0, 1}, {a, -5 * a, 8 * a, -4 * a});
}

template <int kRadius>
Value* lanczos(Builder& b, Value* x) {
  const auto sinc = [&](Value* t) { return b.div(b.unary(UnaryFn::kSin, t), t); };
  Value* angle = b.mul(x, std::numbers::pi);
  return b.select(b.less_equal(x, 1e-3), b.scalar(x, 1),
                  up_to(b, x, kRadius, b.mul(sinc(angle), sinc(b.div(angle, kRadius)))));
}

using Filter = Value* (*)(Builder&, Value*);

Filter filter_of(const Call& node) {
  return node.choice<Filter>(
      "kernel_type",
      {{"lanczos3", lanczos<3>},
       {"lanczos1", lanczos<1>},
       {"lanczos5", lanczos<5>},
       {"gaussian", [](Builder& b, Value* x) { return up_to(b, x, 1.5, b.exp(b.mul(b.mul(x, x), -2))); }},
       {"box", [](Builder& b, Value* x) { return b.mul(b.add(b.unary(UnaryFn::kSign, b.sub(0.5, x)), 1), 0.5); }},
       {"triangle", [](Builder& b, Value* x) { return b.max(b.sub(1, x), 0); }},
       {"keyscubic", [](Builder& b, Value* x) { return keys_cubic(b, x, -0.5); }},
       {"mitchellcubic", [](Builder& b, Value* x) {
          return cubic(b, x, {7.0 / 6, -2, 0, 8.0 / 9}, {-7.0 / 18, 2, -10.0 / 3, 16.0 / 9});
        }}});
}

// ---- Resizing ----

Items resize_bilinear(Builder& b, const Call& node) {
  Value* x = b.cast(node.input(0, 4), DType::kF32);
  const op::Coordinates coordinates = node.flag("half_pixel_centers") ? op::Coordinates::kHalfPixel
                                      : node.flag("align_corners")    ? op::Coordinates::kAlignCorners
                                                                      : op::Coordinates::kAsymmetric;
  const Shape sizes = new_sizes(node, 1);
  return b.apply(op::Resize{{x->size(0), sizes[0], sizes[1], x->size(3)}, op::Interpolation::kLinear, coordinates},
                 {x});
}

/// By a factor this small, each pixel is simply repeated: no rounding in the coordinates moves one.
bool is_small_multiple(const Dim& to, const Dim& from) {
  constexpr int64_t kMaxFactor = 16;
  for (int64_t factor = 1; factor <= kMaxFactor; ++factor) {
    if (to == from * factor) return true;
  }
  return false;
}

Items resize_nearest(Builder& b, const Call& node) {
  Value* x = node.input(0, 4);
  const Shape sizes = new_sizes(node, 1);
  const bool aligns = node.flag("align_corners");
  if (!aligns && is_small_multiple(sizes[0], x->size(1)) && is_small_multiple(sizes[1], x->size(2))) {
    return b.apply(op::Resize{{x->size(0), sizes[0], sizes[1], x->size(3)},
                              op::Interpolation::kNearest,
                              op::Coordinates::kTfHalfPixelForNearest,
                              op::Rounding::kFloor},
                   {x});
  }
  for (const int64_t axis : {1, 2}) {
    const Dim& to = sizes[axis - 1];
    Value* places =
        b.mul(b.add(row(b, to), node.flag("half_pixel_centers") ? 0.5 : 0), spacing(b, node, x->size(axis), to));
    places = within(b, floor_of(b, b.add(places, aligns ? 0.5 : 0)), x->size(axis));
    x = b.gather(x, b.cast(places, DType::kI64), axis);
  }
  return x;
}

/// TensorFlow looks the weights up in a table, and so rounds each position to one of its steps.
Items resize_bicubic(Builder& b, const Call& node) {
  constexpr double kSteps = 1024;
  const bool centered = node.flag("half_pixel_centers");
  return resize_by_weights(b, node, [&](int64_t /*axis*/, const Dim& from, const Dim& to) {
    const double shift = centered ? 0.5 : 0;
    Value* places = b.sub(b.mul(b.add(column(b, to), shift), spacing(b, node, from, to)), shift);
    Value* whole = floor_of(b, places);
    Value* fraction = b.div(b.unary(UnaryFn::kRound, b.mul(b.sub(places, whole), kSteps)), kSteps);
    Value* weights = b.scalar(places, 0);
    for (const double tap : {-1, 0, 1, 2}) {
      Value* weight = keys_cubic(b, b.unary(UnaryFn::kAbs, b.sub(fraction, tap)), centered ? -0.5 : -0.75);
      Value* pixel = centered ? b.add(whole, tap) : within(b, b.add(whole, tap), from);
      weights = b.add(weights, b.select(b.equal(pixel, row(b, from)), weight, b.scalar(places, 0)));
    }
    return centered ? normalized(b, weights) : weights;
  });
}

Items resize_area(Builder& b, const Call& node) {
  return resize_by_weights(b, node, [&](int64_t /*axis*/, const Dim& from, const Dim& to) {
    Value* width = spacing(b, node, from, to);
    Value* starts = row(b, from);
    // The last pixel also stands for whatever lies past it.
    Value* ends = b.select(b.less(starts, real_size(b, from - 1)), b.add(starts, 1), real_size(b, kMaxSize));
    Value* shared =
        b.sub(b.min(b.mul(b.add(column(b, to), 1), width), ends), b.max(b.mul(column(b, to), width), starts));
    return b.div(b.max(shared, 0), width);
  });
}

Items scale_and_translate(Builder& b, const Call& node) {
  const Filter filter = filter_of(node);
  return resize_by_weights(b, node, [&](int64_t axis, const Dim& from, const Dim& to) {
    Value* width = b.div(1, slice_at(b, node.input(2, 1), 0, axis - 1));
    Value* centers =
        b.sub(b.mul(b.add(column(b, to), 0.5), width), b.mul(width, slice_at(b, node.input(3, 1), 0, axis - 1)));
    Value* distances = b.unary(UnaryFn::kAbs, b.sub(b.add(row(b, from), 0.5), centers));
    if (node.flag("antialias", true)) distances = b.mul(distances, b.div(1, b.max(width, 1)));
    Value* is_inside = b.min(b.less_equal(0, centers), b.less_equal(centers, real_size(b, from)));
    return b.select(is_inside, normalized(b, filter(b, distances)), b.scalar(centers, 0));
  });
}

// ---- Cropping ----

/// Where the samples of each box lie along one axis, in pixels.
struct Samples {
  Value* first;  ///< [boxes, 1]
  Value* step;   ///< [boxes, 1]
  Value* all;    ///< [boxes, count]
};

Samples sample_boxes(Builder& b, Value* boxes, int64_t axis, const Dim& size, int64_t count) {
  Value* start = b.slice(boxes, 1, axis, 1);
  Value* end = b.slice(boxes, 1, axis + 2, 1);
  Value* last = real_size(b, size - 1);
  Value* first = b.mul(count > 1 ? start : b.mul(b.add(start, end), 0.5), last);
  Value* step = count > 1 ? b.div(b.mul(b.sub(end, start), last), static_cast<double>(count - 1)) : b.mul(first, 0);
  return {first, step, b.add(first, b.mul(row(b, count), step))};
}

/// A region whose bins each have one sample, at their centre, reads the same points.
Value* interpolate(Builder& b, Value* x, Value* images, const Samples& rows, const Samples& columns) {
  const auto edge = [&](const Samples& samples, const Dim& bin) {
    return b.add(b.add(samples.first, 0.5), b.mul(samples.step, static_cast<double>(bin.value()) - 0.5));
  };
  const Dim& height = rows.all->size(1);
  const Dim& width = columns.all->size(1);
  Value* regions = b.concat({edge(columns, 0), edge(rows, 0), edge(columns, width), edge(rows, height)}, 1);
  return b.apply(op::RoiAlign{op::PoolFn::kAverage, height.value(), width.value(), 1}, {x, regions, images});
}

Value* pick_nearest(Builder& b, Value* x, Value* images, const Samples& rows, const Samples& columns) {
  const auto nearest = [&](const Samples& samples, int64_t axis) {
    return b.cast(within(b, floor_of(b, b.add(samples.all, 0.5)), x->size(axis)), DType::kI64);
  };
  Value* lines = b.add(b.mul(b.unsqueeze(b.cast(images, DType::kI64), {1}), b.size(x->size(1))), nearest(rows, 1));
  Value* pixels = b.add(b.unsqueeze(b.mul(lines, b.size(x->size(2))), {2}), b.unsqueeze(nearest(columns, 2), {1}));
  return b.gather(merge_axes(b, x, 0, 3), pixels, 0);
}

Items crop_and_resize(Builder& b, const Call& node) {
  Value* x = b.cast(node.input(0, 4), DType::kF32);
  Value* boxes = split_axis(b, node.input(1, 2), 1, {4});
  const Ints sizes = node.fixed_integers(3);
  if (sizes.size() != 2 || sizes[0] < 1 || sizes[1] < 1) throw invalid("cannot crop to the size {}", to_string(sizes));
  const Samples rows = sample_boxes(b, boxes, 0, x->size(1), sizes[0]);
  const Samples columns = sample_boxes(b, boxes, 1, x->size(2), sizes[1]);
  const auto sample =
      node.choice<decltype(&interpolate)>("method", {{"bilinear", interpolate}, {"nearest", pick_nearest}});
  const auto is_inside = [&](const Samples& samples, int64_t axis) {
    return b.unsqueeze(b.equal(samples.all, within(b, samples.all, x->size(axis))), {3 - axis, 3});
  };
  return b.select(b.min(is_inside(rows, 1), is_inside(columns, 2)), sample(b, x, node.input(2, 1), rows, columns),
                  b.scalar(x, node.real("extrapolation_value", 0)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CropAndResize", crop_and_resize},
    {"ResizeArea", resize_area},
    {"ResizeBicubic", resize_bicubic},
    {"ResizeBilinear", resize_bilinear},
    {"ResizeNearestNeighbor", resize_nearest},
    {"ScaleAndTranslate", scale_and_translate},
});

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace stretto::tensorflow
