// The operators that read an image between its pixels.
#include <algorithm>
#include <cmath>
#include <optional>

#include "formats/onnx/export/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"
#include "ir/sampling.h"

namespace stretto::onnx::exporter {
namespace {

using op::Coordinates;
using op::Interpolation;
using op::Rounding;
using op::UnaryFn;
using Floats = std::vector<float>;

// ---- Resize by gathering. ONNX's operator takes sizes or scales, but some resizes need both. ----

/// As in sampling::ResizeAxis. `scale` is a float32 scalar.
Value* coordinates(Builder& b, Coordinates mode, const Dim& old_size, const Dim& new_size, Value* scale) {
  Value* before = b.size(old_size, DType::kF32);
  Value* after = b.size(new_size, DType::kF32);
  Value* pixels = b.cast(b.iota(new_size), DType::kF32);
  Value* centered = b.div(b.add(pixels, 0.5), scale);
  switch (mode) {
    case Coordinates::kHalfPixel: return b.sub(centered, 0.5);
    case Coordinates::kHalfPixelSymmetric:
      return b.sub(b.add(b.mul(b.div(before, 2), b.sub(1, b.div(after, b.mul(scale, before)))), centered), 0.5);
    case Coordinates::kPytorchHalfPixel: return b.select(b.less(1, after), b.sub(centered, 0.5), pixels);
    case Coordinates::kAlignCorners: return b.div(b.mul(pixels, b.sub(before, 1)), b.max(b.sub(after, 1), 1));
    case Coordinates::kAsymmetric: return b.div(pixels, scale);
    case Coordinates::kTfHalfPixelForNearest:
      return b.select(b.min(b.equal(before, after), b.equal(scale, 1)), pixels, centered);
    case Coordinates::kCrop: break;
  }
  throw unsupported("a resize that crops cannot be exported with both antialiasing and scales of its own");
}

Value* rounded(Builder& b, Value* x, Rounding rounding) {
  constexpr double kHalf = 0.5 + 1e-6;  // A tie that the scale's rounding has moved is still one.
  if (rounding == Rounding::kHalfDown) x = b.sub(x, kHalf);
  if (rounding == Rounding::kHalfUp) x = b.add(x, kHalf);
  return b.unary(rounding == Rounding::kHalfDown || rounding == Rounding::kCeil ? UnaryFn::kCeil : UnaryFn::kFloor, x);
}

/// As sampling::filter_weight.
Value* filter_weights(Builder& b, const op::Resize& op, Value* distances) {
  Value* d = b.unary(UnaryFn::kAbs, distances);
  if (op.interpolation == Interpolation::kLinear) return relu(b, b.sub(1, d));
  Value* near = b.add(b.mul(b.sub(b.mul(d, op.cubic_a + 2), op.cubic_a + 3), b.mul(d, d)), 1);
  Value* left = relu(b, b.sub(2, d));
  return b.select(b.less_equal(d, 1), near, b.mul(b.mul(b.sub(d, 1), op.cubic_a), b.mul(left, left)));
}

Value* resample_axis(Builder& b, const op::Resize& op, Value* x, int64_t axis, Value* scale) {
  Value* last = b.size(x->size(axis) - 1, DType::kF32);
  const auto inside = [&](Value* places) { return b.min(relu(b, places), last); };
  const auto read = [&](Value* places) { return b.gather(x, b.cast(inside(places), DType::kI64), axis); };
  Value* centers = coordinates(b, op.coordinates, x->size(axis), op.sizes[axis], scale);
  if (op.interpolation == Interpolation::kNearest) return read(rounded(b, centers, op.rounding));

  centers = b.unsqueeze(centers, {1});
  Value* widening = op.antialias ? b.max(b.div(1, scale), 1) : b.scalar(scale, 1);
  Value* radius = b.mul(widening, static_cast<double>(sampling::filter_radius(op.interpolation)));
  const Dim count = b.read_sizes(b.cast(b.unary(UnaryFn::kCeil, b.mul(radius, 2)), DType::kI64), true).at(0);
  Value* first = b.add(b.unary(UnaryFn::kFloor, b.sub(centers, radius)), 1);
  Value* taps = b.add(first, b.cast(b.iota(count), DType::kF32));
  Value* weights = filter_weights(b, op, b.div(b.sub(taps, centers), widening));
  if (op.exclude_outside) weights = b.select(b.equal(taps, inside(taps)), weights, b.scalar(weights, 0));
  Value* total = b.reduce(op::ReduceFn::kSum, weights, {1});
  weights = b.cast(b.div(weights, b.select(b.equal(total, 0), b.scalar(total, 1), total)), x->dtype());
  weights = b.unsqueeze(weights, iota(2, x->rank() - axis + 1));
  return b.reduce(op::ReduceFn::kSum, b.mul(read(taps), weights), {axis + 1}, false);
}

void resize_by_gathering(Translator& t, const Node& node, const op::Resize& op) {
  t.rewrite(node, [&](Builder& b, const Values& in) {
    Value* y = in[0];
    for (int64_t axis = 0; axis < y->rank(); ++axis) {
      const bool keeps_size = op.sizes[axis] == y->size(axis);
      Value* scale = in.size() > 1 && in[1] != nullptr ? slice_at(b, in[1], 0, axis)
                     : keeps_size                      ? b.scalar(DType::kF32, 1)
                                  : b.div(b.size(op.sizes[axis], DType::kF32), b.size(y->size(axis), DType::kF32));
      if (!keeps_size || known_sizes(scale) != Shape{1}) y = resample_axis(b, op, y, axis, scale);
    }
    return Values{y};
  });
}

// ---- ONNX's own Resize ----

/// Whether ONNX makes `new_size` of `old_size` by this scale. Some runtimes ignore one that changes no size.
bool gives_size(float scale, const Dim& old_size, const Dim& new_size) {
  if (old_size == new_size) return scale == 1;
  if (old_size.is_constant()) return new_size == convert<int64_t>(static_cast<float>(old_size.value()) * scale);
  constexpr int64_t kDenominator = 256;  // Products with such fractions are exact in float32.
  const float numerator = scale * kDenominator;
  return numerator == std::floor(numerator) && numerator <= kDenominator * kDenominator &&
         new_size == floor_div(old_size * convert<int64_t>(numerator), kDenominator);
}

/// The scales, if each size is a whole multiple of the old one.
std::optional<Floats> whole_scales(const Shape& from, const Shape& to) {
  Floats scales;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim factor = from[axis] == 0 ? 1 : floor_div(to[axis], from[axis]);
    if (!factor.is_constant() || factor == 0 || factor * from[axis] != to[axis]) return std::nullopt;
    scales.push_back(static_cast<float>(factor.value()));
  }
  return scales;
}

/// Runtimes interpolate only along the axes after a batch and channels, so two that keep their size go first.
Ints order_for_resize(Translator& t, const op::Resize& op, Value* x) {
  const auto is_kept = [&](int64_t axis) { return op.sizes[axis] == x->size(axis); };
  Ints order = t.best_order(x);
  if (x->rank() < 3 || (is_kept(order[0]) && is_kept(order[1]))) return order;
  if (is_kept(0) && is_kept(x->rank() - 1)) return channels_first(x->rank());
  std::ranges::stable_partition(order, is_kept);
  return order;
}

/// Whether runtimes have a kernel for it: linear along up to three axes, or cubic along two.
bool is_usual(const op::Resize& op, const Value* x, const Ints& order) {
  if (op.interpolation == Interpolation::kNearest) return true;
  const int64_t kept = x->rank() > 3 ? 2 : 0;
  for (const int64_t axis : std::span(order).first(kept)) {
    if (op.sizes[axis] != x->size(axis)) return false;
  }
  return x->rank() - kept == 2 || (x->rank() - kept == 3 && op.interpolation == Interpolation::kLinear);
}

Attributes resize_attributes(const op::Resize& op) {
  Attributes attributes{{"mode", name(op.interpolation)},
                        {"coordinate_transformation_mode",
                         op.coordinates == Coordinates::kCrop ? "tf_crop_and_resize" : name(op.coordinates)}};
  if (op.interpolation == Interpolation::kNearest) {
    attributes.push_back({"nearest_mode", op.rounding == Rounding::kHalfDown ? "round_prefer_floor"
                                          : op.rounding == Rounding::kHalfUp ? "round_prefer_ceil"
                                                                             : name(op.rounding)});
  }
  if (op.interpolation == Interpolation::kCubic) attributes.push_back({"cubic_coeff_a", op.cubic_a});
  if (op.interpolation != Interpolation::kNearest && op.antialias) attributes.push_back({"antialias", 1});
  // A plain linear filter gives the same either way.
  if (op.exclude_outside && (op.interpolation == Interpolation::kCubic || op.antialias)) {
    attributes.push_back({"exclude_outside", 1});
  }
  if (op.coordinates == Coordinates::kCrop) attributes.push_back({"extrapolation_value", op.outside_value});
  return attributes;
}

}  // namespace

void translate(Translator& t, const Node& node, const op::Resize& given) {
  op::Resize op = given;
  // ONNX has dropped this mode, which lies half a pixel further on.
  if (op.coordinates == Coordinates::kTfHalfPixelForNearest) {
    // Only whole scales keep clear of the ties, where the two modes would round differently.
    if (op.interpolation != Interpolation::kNearest || op.rounding != Rounding::kFloor ||
        !whole_scales(node.input(0)->shape(), op.sizes)) {
      return resize_by_gathering(t, node, op);
    }
    op.coordinates = Coordinates::kHalfPixel;
    op.rounding = Rounding::kHalfUp;
  }
  Value* x = node.input(0);
  const bool by_corners = op.coordinates == Coordinates::kAlignCorners || op.coordinates == Coordinates::kCrop;
  std::optional<Floats> scales = whole_scales(x->shape(), op.sizes);
  if (node.input(1) != nullptr && (!by_corners || op.antialias)) {
    const Tensor* fixed = t.constant_of(node.input(1));
    if (fixed == nullptr || by_corners) return resize_by_gathering(t, node, op);
    scales = fixed->to_vector<float>();
    for (int64_t axis = 0; axis < x->rank(); ++axis) {
      if (!gives_size((*scales)[axis], x->size(axis), op.sizes[axis])) return resize_by_gathering(t, node, op);
    }
  }

  const Ints order = order_for_resize(t, op, x);
  if (op.coordinates != Coordinates::kCrop && !is_usual(op, x, order)) return resize_by_gathering(t, node, op);
  Wires inputs{t.get(x, order), nullptr, nullptr, nullptr};
  if (op.coordinates == Coordinates::kCrop) {
    inputs[1] = t.get(t.build({node.input(2)}, [&](Builder& b, const Values& in) {
      Value* region =
          in[0] != nullptr ? in[0] : b.expand(b.cast(b.unsqueeze(b.iota(2), {1}), DType::kF32), {2, x->rank()});
      return Values{merge_axes(b, b.gather(region, b.sizes(to_shape(order)), 1), 0, 2)};
    })[0]);
  }
  if (scales) {
    inputs[2] = t.constant(Tensor::of(DType::kF32, {x->rank()}, permute(*scales, order)));
  } else {
    inputs[3] = t.sizes().vector(permute(op.sizes, order));
  }
  t.define(node.output(), t.add("Resize", inputs, resize_attributes(op)), order);
}

void translate(Translator& t, const Node& node, const op::GridSample& op) {
  const Ints order = channels_first(node.output()->rank());
  const char* border = op.border == op::Border::kZeros  ? "zeros"
                       : op.border == op::Border::kEdge ? "border"
                                                        : "reflection";
  const Attributes attributes{
      {"mode", name(op.interpolation)}, {"padding_mode", border}, {"align_corners", op.align_corners}};
  t.define(node.output(), t.add("GridSample", {t.get(node.input(0), order), t.get(node.input(1))}, attributes), order);
}

void translate(Translator& t, const Node& node, const op::RoiAlign& op) {
  const Ints order = channels_first(node.output()->rank());
  const Wires inputs{t.get(node.input(0), order), t.get(node.input(1)),
                     t.cast(t.get(node.input(2)), node.input(2)->dtype(), DType::kI64)};
  const Attributes attributes{{"mode", op.fn == op::PoolFn::kAverage ? "avg" : "max"},
                              {"output_height", op.height},
                              {"output_width", op.width},
                              {"sampling_ratio", op.samples},
                              {"spatial_scale", op.scale},
                              {"coordinate_transformation_mode", op.half_pixel ? "half_pixel" : "output_half_pixel"}};
  t.define(node.output(), t.add("RoiAlign", inputs, attributes), order);
}

}  // namespace stretto::onnx::exporter
