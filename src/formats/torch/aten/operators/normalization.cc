// Normalisation layers. The `native` forms also give the statistics.
#include "ir/composites/normalization.h"

#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

float epsilon_of(const Call& c) { return static_cast<float>(c.real("eps")); }

/// The mean and the reciprocal of the deviation.
Values statistics(Builder& b, const Call& c, Value* x, const Ints& axes) {
  const auto [mean, variance] = moments(b, widen(b, x), axes);
  return {b.cast(mean, x->dtype()), b.cast(b.div(1, b.sqrt(b.add(variance, epsilon_of(c)))), x->dtype())};
}

/// With the channels last, where a convolution before it has them.
Value* normalize_channels(Builder& b, const Call& c, bool uses_batch) {
  Value* x = b.to_channels_last(c.value(0));
  const Moments given = uses_batch ? moments(b, widen(b, x), iota(0, x->rank() - 1))
                                   : Moments{c.value("running_mean"), c.value("running_var")};
  return b.to_channels_first(batch_norm(b, x, given, c.optional("weight"), c.optional("bias"), epsilon_of(c)));
}

/// A layer that keeps no statistics uses those of the batch, in inference too.
Result batch_norm_layer(Builder& b, const Call& c) {
  expect_inference(c.flag("training") && c.has("running_mean"), "batch normalisation");
  return normalize_channels(b, c, c.flag("training"));
}

template <size_t Count>
Result native_batch_norm(Builder& b, const Call& c) {
  Values results(Count, b.full(c.tensor(0).dtype(), {0}, 0));
  results[0] = batch_norm_layer(b, c).values[0];
  if (Count > 3) results[3] = b.full(DType::kU8, {0}, 0);
  if (c.flag("training")) {
    Value* x = b.to_channels_last(c.value(0));
    const Values found = statistics(b, c, x, iota(0, x->rank() - 1));
    for (size_t i = 0; i < found.size(); ++i) results[i + 1] = b.reshape(found[i], {x->size(-1)});
  }
  return results;
}

/// The running statistics follow, unchanged outside training.
Result functional_batch_norm(Builder& b, const Call& c) {
  Values results = native_batch_norm<3>(b, c).values;
  results.insert(results.end(), {c.value("running_mean"), c.value("running_var")});
  return results;
}

Value* parameter(const Call& c, Key key) { return c.operand(key, c.tensor(0).dtype()); }

Result instance_norm_layer(Builder& b, const Call& c) {
  if (!c.flag("use_input_stats")) return normalize_channels(b, c, false);
  Value* x = b.to_channels_last(c.value(0));
  return b.to_channels_first(instance_norm(b, x, parameter(c, "weight"), parameter(c, "bias"), epsilon_of(c)));
}

Value* normalize_groups(Builder& b, const Call& c, int64_t groups) {
  const Values inputs{b.to_channels_last(c.value(0)), parameter(c, "weight"), parameter(c, "bias")};
  return b.to_channels_first(b.apply(op::GroupNorm{groups, epsilon_of(c)}, inputs));
}

Result group_norm(Builder& b, const Call& c) { return normalize_groups(b, c, c.integer("num_groups")); }

Result native_group_norm(Builder& b, const Call& c) {
  const int64_t groups = c.integer("group");
  Value* y = normalize_groups(b, c, groups);
  Value* rows = b.reshape(c.value(0), {y->size(0), groups, floor_div(product(sizes_between(y, 1, y->rank())), groups)});
  const Values found = statistics(b, c, rows, {2});
  return Values{y, b.squeeze(found[0], {2}), b.squeeze(found[1], {2})};
}

int64_t first_normalized_axis(const Call& c) {
  const Shape row = c.sizes("normalized_shape");
  const Shape shape = c.tensor(0).shape();
  if (row.empty() || row.size() > shape.size() ||
      provably_different(row, Shape(shape.end() - std::ssize(row), shape.end()))) {
    throw invalid("the input {} does not end in the normalized_shape {}", to_string(shape), to_string(row));
  }
  return std::ssize(shape) - std::ssize(row);
}

Value* normalize_rows(Builder& b, const Call& c, const op::LayerNorm& norm) {
  const int64_t axis = first_normalized_axis(c);
  Value* x = c.value(0);
  // The parameters' sizes are fixed, where the input's may be free.
  if (c.has("weight")) x = b.reshape(x, joined(sizes_between(x, 0, axis), c.tensor("weight").shape()));
  return layer_norm(b, norm, x, axis, parameter(c, "weight"), parameter(c, "bias"));
}

Result layer_norm_layer(Builder& b, const Call& c) { return normalize_rows(b, c, {epsilon_of(c)}); }

Result native_layer_norm(Builder& b, const Call& c) {
  const Values found = statistics(b, c, c.value(0), iota(first_normalized_axis(c), c.tensor(0).rank()));
  return Values{layer_norm_layer(b, c).values[0], found[0], found[1]};
}

Result rms_norm(Builder& b, const Call& c) {
  const double precision = c.tensor(0).dtype() == DType::kF64 ? 0x1p-52 : 0x1p-23;
  return normalize_rows(b, c, {static_cast<float>(c.has("eps") ? c.real("eps") : precision), false});
}

Result fused_rms_norm(Builder& b, const Call& c) { return Values{rms_norm(b, c).values[0], nullptr}; }

constexpr auto kOperators = std::to_array<Operator>({
    {"batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, "
     "float momentum, float eps, bool cudnn_enabled)",
     batch_norm_layer},
    {"native_batch_norm|_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
     "Tensor? running_var, bool training, float momentum, float eps)",
     native_batch_norm<3>},
    {"_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps)",
     native_batch_norm<3>},
    {"_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, "
     "Tensor running_var, float momentum, float eps)",
     native_batch_norm<3>},
    {"_batch_norm_no_update(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, "
     "float momentum, float eps)",
     native_batch_norm<4>},
    {"_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor "
     "running_var, bool training, float momentum, float eps)",
     functional_batch_norm},
    {"instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, "
     "bool use_input_stats, float momentum, float eps, bool cudnn_enabled)",
     instance_norm_layer},
    {"group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, "
     "bool cudnn_enabled=True)",
     group_norm},
    {"native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps)",
     native_group_norm},
    {"layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, "
     "bool cudnn_enable=True)",
     layer_norm_layer},
    {"native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps)",
     native_layer_norm},
    {"rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)", rms_norm},
    {"_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps)", fused_rms_norm},
});

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace stretto::torch
