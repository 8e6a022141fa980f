// Recognises norms that are written with a mean and a variance, as TensorFlow and Keras write them.
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using enum op::UnaryFn;
using op::ReduceFn;

/// The parts that all these formulas share.
struct Statistics {
  Capture x;
  Capture mean;
  Capture deviation;
  Capture variance;
  Capture epsilon;
  Capture inverse;

  Pattern centered() const { return deviation.is(x - mean.is(reduce(ReduceFn::kMean, x))); }
  Pattern spread() const { return variance.is(reduce(ReduceFn::kMean, centered() * deviation)); }
  Pattern root() const { return unary(kSqrt, spread() + epsilon); }
  Pattern scale() const { return inverse.is(unary(kReciprocal, root())); }
  const Ints& axes(const Match& m) const { return m.op<op::Reduce>(mean).axes; }
  bool agree(const Match& m) const { return m.op<op::Reduce>(variance).axes == axes(m); }
};

// max(mean(d * d) - mean(d) ^ 2, 0), where d is x - mean(x) and so has the mean 0  ->  mean(d * d)
Rule simplify_variance() {
  const Statistics s;
  const Capture drift;
  const Pattern corrected = s.spread() - drift.is(reduce(ReduceFn::kMean, s.deviation)) * drift;
  const auto is_relu = [](const Node& node) { return is<op::Unary>(node) && *node.as<op::Unary>() == op::kRelu; };
  return {"simplify-variance", shared(result_of(is_relu, {corrected})),
          [=](const Match& m) { return s.agree(m) && m.op<op::Reduce>(drift).axes == s.axes(m); },
          [=](Builder&, const Match& m) { return m[s.variance]; }};
}

// With f = gain / sqrt(variance + epsilon):  x * f + (shift - mean * f), or (x - mean) * f
//   ->  (x - mean) / sqrt(variance + epsilon) * gain + shift
Rule regroup_norm() {
  const Statistics s;
  const Capture gain;
  const Capture factor;
  const Capture shift;
  const Pattern scaled = s.x * factor.is(s.scale() * gain | s.scale());
  return {"regroup-norm",
          (scaled + ((shift - s.mean * factor) | unary(kNeg, s.mean) * factor)) | s.deviation * (s.scale() * gain),
          [=](Builder& b, const Match& m) {
            return scale_and_shift(b, b.mul(m[s.deviation], m[s.inverse]), m[gain], m[shift]);
          }};
}

/// Null unless the axes are the last ones, the pixels of each channel, or those of each group in [..., groups,
/// channels].
Value* normalize(Builder& b, Value* x, const Ints& axes, float epsilon) {
  const int64_t rank = x->rank();
  if (axes == iota(axes[0], rank)) return layer_norm(b, {epsilon}, x, axes[0], nullptr, nullptr);
  Ints grouped = iota(1, rank - 2);
  grouped.push_back(rank - 1);
  const Dim& groups = x->size(axes == grouped ? -2 : -1);
  if ((axes != grouped && axes != iota(1, rank - 1)) || !groups.is_constant()) return nullptr;
  return b.reshape(
      b.apply(op::GroupNorm{groups.value(), epsilon}, {axes == grouped ? merge_axes(b, x, rank - 2, rank) : x}),
      x->shape());
}

// (x - mean) / sqrt(variance + epsilon), along several axes  ->  layer_norm(x) or group_norm(x)
Rule fuse_image_norm() {
  const Statistics s;
  return {
      "fuse-image-norm", s.deviation * s.scale() | s.deviation / s.root(),
      [=](const Match& m) { return s.agree(m) && s.axes(m).size() > 1 && float_attribute(m[s.epsilon]).has_value(); },
      [=](Builder& b, const Match& m) { return normalize(b, m[s.x], s.axes(m), *float_attribute(m[s.epsilon])); }};
}

}  // namespace

Rules moment_rules() { return {simplify_variance(), regroup_norm(), fuse_image_norm()}; }

}  // namespace stretto::passes
