// Normalisation layers.
#include "ir/composites/normalization.h"

#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

float epsilon(const Call& c) { return c.real("epsilon", 1e-5F); }

/// A scale or a bias as a vector of the type of x; null if it is absent. A model in 16 bits keeps them in 32.
Value* parameter(const Call& c, Key key, const Value* x) { return c.has(key) ? c.vector(key, x->dtype()) : nullptr; }

int64_t channel_axis(const Call& c, const Value* x) { return is_channels_last(c) || x->rank() < 2 ? x->rank() - 1 : 1; }

Value* per_channel(Builder& b, const Call& c, Key key) {
  const Value* x = c.input("X");
  return c.has(key) ? align_to_axis(b, c.input(key), channel_axis(c, x), x->rank()) : nullptr;
}

Items batch(Builder& b, const Call& c) {
  Value* x = c.input("X");
  // Paddle's predictor switches a legacy program to inference by itself.
  const bool is_test = c.is_legacy() || c.flag("is_test");
  const bool is_stored = c.flag("use_global_stats") || (is_test && !c.flag("trainable_statistics"));
  if (is_stored && !(c.has("Mean") && c.has("Variance"))) throw invalid("the mean or the variance is missing");
  Ints axes = iota(0, x->rank());
  std::erase(axes, channel_axis(c, x));
  const Moments statistics =
      is_stored ? Moments{per_channel(b, c, "Mean"), per_channel(b, c, "Variance")} : moments(b, widen(b, x), axes);
  return batch_norm(b, x, statistics, per_channel(b, c, "Scale"), per_channel(b, c, "Bias"), epsilon(c));
}

Items affine_channel(Builder& b, const Call& c) {
  return scale_and_shift(b, c.input("X"), per_channel(b, c, "Scale"), per_channel(b, c, "Bias"));
}

template <bool Center>
Items layer(Builder& b, const Call& c) {
  Value* x = c.input("X");
  const int64_t first = Center ? c.integer("begin_norm_axis", 1) : -std::ssize(c.integers("normalized_shape"));
  Value* rows = merge_axes(b, x, normalize_axis(first, x->rank()), x->rank());
  if (!Center && first == 0) throw unsupported("only the form with a normalized_shape is supported");
  const op::LayerNorm norm{epsilon(c), Center};
  return b.reshape(b.apply(norm, {rows, parameter(c, "Scale", x), parameter(c, "Bias", x)}), x->shape());
}

Items instance(Builder& b, const Call& c) {
  Value* x = b.to_channels_last(c.input("X"));
  return b.to_channels_first(instance_norm(b, x, parameter(c, "Scale", x), parameter(c, "Bias", x), epsilon(c)));
}

Items group(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("X"));
  const op::GroupNorm norm{c.integer("groups"), epsilon(c)};
  return from_image(b, c, b.apply(norm, {x, parameter(c, "Scale", x), parameter(c, "Bias", x)}));
}

/// Paddle's alpha multiplies the sum of the squares, not their mean.
Items local_response(Builder& b, const Call& c) {
  const int64_t size = c.integer("n", 5);
  return from_image(
      b, c,
      local_response_norm(b, to_image(b, c, c.input("X")), size, c.real("alpha", 1e-4F) * static_cast<float>(size),
                          c.real("beta", 0.75F), c.real("k", 2)));
}

Items unit_length(Builder& b, const Call& c) {
  Value* x = widen(b, c.input("X"));
  Value* length =
      b.sqrt(b.add(b.reduce(op::ReduceFn::kSum, b.mul(x, x), {c.integer("axis", 1)}), c.real("epsilon", 1e-10F)));
  const DType dtype = c.input("X")->dtype();
  return {b.cast(b.div(x, length), dtype), b.cast(length, dtype)};
}

template <bool Log>
Items softmax(Builder& b, const Call& c) {
  return b.softmax(c.input("X"), c.integer("axis", -1), Log);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"affine_channel", "affine_channel", "X Scale Bias -> Out", affine_channel},
    {"batch_norm sync_batch_norm", "batch_norm sync_batch_norm", "X Mean Variance Scale Bias -> Y", batch},
    {"group_norm", "group_norm", "X Scale Bias -> Y", group},
    {"instance_norm", "instance_norm", "X Scale Bias -> Y", instance},
    {"layer_norm", "layer_norm", "X Scale Bias -> Y", layer<true>},
    {"log_softmax", "log_softmax", "X -> Out", softmax<true>},
    {"lrn", "lrn", "X -> Out", local_response},
    {"norm", "norm", "X -> Out Norm", unit_length},
    {"", "rms_norm", "X Scale -> Y", layer<false>},
    {"softmax", "softmax", "X -> Out", softmax<false>},
});

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace stretto::paddle
