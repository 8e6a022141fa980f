// Normalisation and rescaling. Statistics are kept and applied in float32 or wider under every policy.
#include <array>

#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/normalization.h"

namespace stretto::keras {
namespace {

float epsilon_of(const Call& call) { return static_cast<float>(call["epsilon"].real()); }

WeightNames gamma_and_beta(const Item& config) {
  const bool is_rms = config["rms_scaling"].flag();
  WeightNames names;
  if (config["scale"].flag(true) || is_rms) names.trainable.emplace_back("gamma");
  if (config["center"].flag(true) && !is_rms) names.trainable.emplace_back("beta");
  return names;
}

WeightNames batch_norm_weights(const Item& config) {
  WeightNames names{gamma_and_beta(config).trainable, {"moving_mean", "moving_variance"}};
  if (config["renorm"].flag()) names.fixed.insert(names.fixed.end(), {"moving_stddev", "renorm_mean", "renorm_stddev"});
  return names;
}

Results batch_normalization(Builder& b, const Call& call) {
  Value* x = widen(b, call.real_input());
  const Ints axes = sorted_axes(call["axis"], x->rank());
  const auto spread = [&](std::string_view name) { return spread_over(b, call.weight(name, x->dtype()), x, axes); };
  Moments statistics{spread("moving_mean"), spread("moving_variance")};
  // Image generators often call it so, to normalise each batch by itself.
  if (call.scope().is_training() && call.layer().config["trainable"].flag(true)) {
    if (call["renorm"].flag() || !call["virtual_batch_size"].is_none() || call.mask() != nullptr) {
      throw unsupported("it is called with training=True, and with a mask, renorm or virtual batches");
    }
    Ints others = iota(0, x->rank());
    std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
    statistics = moments(b, x, others);
  }
  return b.cast(batch_norm(b, x, statistics, spread("gamma"), spread("beta"), epsilon_of(call)), call.dtype());
}

Results layer_normalization(Builder& b, const Call& call) {
  Value* x = widen(b, call.real_input());
  const Ints axes = sorted_axes(call["axis"], x->rank());
  Value* gamma = call.weight("gamma", x->dtype());
  // Despite its name, this option divides by the standard deviation.
  Value* y = call["rms_scaling"].flag()
                 ? b.mul(b.div(x, b.sqrt(b.add(moments(b, x, axes).variance, epsilon_of(call)))),
                         spread_over(b, gamma, x, axes))
                 : normalize_axes(b, {epsilon_of(call)}, x, axes, gamma, call.weight("beta", x->dtype()));
  return b.cast(y, call.dtype());
}

Results rms_normalization(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return normalize_axes(b, {epsilon_of(call), false}, x, sorted_axes(call["axis"], x->rank()), call.weight("scale"),
                        nullptr);
}

Results group_normalization(Builder& b, const Call& call) {
  if (call.mask() != nullptr && !call.since(kKeras3)) throw unsupported("its input has a mask");
  const int64_t axis = call["axis"].integer();
  Value* x = b.move_axis(widen(b, call.real_input()), axis, -1);
  int64_t groups = call["groups"].integer();
  if (groups == -1) groups = b.assume_constant(x->size(-1), "the number of channels");
  Value* y = b.apply(op::GroupNorm{groups, epsilon_of(call)},
                     {x, call.weight("gamma", x->dtype()), call.weight("beta", x->dtype())});
  return b.cast(b.move_axis(y, -1, axis), call.dtype());
}

Results unit_normalization(Builder& b, const Call& call) {
  constexpr Version kBoundsTheNorm{3, 6};
  Value* x = call.real_input();
  return unit_length(b, x, sorted_axes(call["axis"], x->rank()), call.since(kBoundsTheNorm) ? 1e-24 : 1e-12);
}

/// Its statistics are either options or weights.
Results normalization(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const Ints axes = sorted_axes(call["axis"], x->rank());
  const auto statistic = [&](std::string_view name) {
    if (Value* adapted = call.weight(name)) return spread_over(b, adapted, x, axes);
    // Given values broadcast over the axes that are kept.
    Value* given = b.cast(call.tensor(call[name], x->dtype()), x->dtype());
    const int64_t covered = std::min(given->rank(), std::ssize(axes));
    return spread_over(b, given, x, Ints(axes.end() - covered, axes.end()));
  };
  Value* deviation = b.max(b.sqrt(statistic("variance")), kEpsilon);
  if (call["invert"].flag()) return b.add(b.mul(x, deviation), statistic("mean"));
  return b.div(b.sub(x, statistic("mean")), deviation);
}

WeightNames normalization_weights(const Item& config) {
  return config["mean"].is_none() ? WeightNames{{}, {"mean", "variance", "count"}} : WeightNames();
}

Results rescaling(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const auto option = [&](std::string_view name, double neutral) -> Value* {
    if (call[name].is_number() && call[name].real() == neutral) return nullptr;
    return b.cast(call.tensor(call[name], x->dtype()), x->dtype());
  };
  return scale_and_shift(b, x, option("scale", 1), option("offset", 0));
}

constexpr auto kLayers = std::to_array<Definition>({
    {"BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization", batch_normalization,
     "inputs axis=-1 epsilon=0.001 center scale momentum synchronized fused renorm renorm_clipping renorm_momentum "
     "virtual_batch_size",
     kKeepsMask, batch_norm_weights},
    {"LayerNormalization", layer_normalization, "inputs axis=-1 epsilon=0.001 center scale rms_scaling", kKeepsMask,
     gamma_and_beta},
    {"RMSNormalization", rms_normalization, "inputs axis=-1 epsilon=1e-6", kDropsMask,
     [](const Item&) { return WeightNames{{"scale"}}; }},
    {"GroupNormalization", group_normalization, "inputs groups=32 axis=-1 epsilon=0.001 center scale", kKeepsMask,
     gamma_and_beta},
    {"UnitNormalization", unit_normalization, "inputs axis=-1", kKeepsMask},
    {"Normalization", normalization, "inputs axis=-1 mean variance invert", kKeepsMask, normalization_weights},
    {"Rescaling", rescaling, "inputs scale offset=0", kKeepsMask},
});

}  // namespace

Definitions normalization_layers() { return kLayers; }

}  // namespace stretto::keras
