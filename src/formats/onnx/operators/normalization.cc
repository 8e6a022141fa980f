// Normalisation layers.
#include "ir/composites/normalization.h"

#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

float epsilon(const Call& node) { return node.real("epsilon", 1e-5F); }

Items batch(Builder& b, const Call& node) {
  Value* x = node.input(0);
  // With `spatial` off, which only opsets 7 and 8 allow, the parameters have the shape of a whole image.
  const auto parameter = [&](size_t index) {
    Value* y = node.input(index);
    return x->rank() < 2 || !node.flag("spatial", true) ? y : align_to_axis(b, y, 1, x->rank());
  };
  if (!node.flag("training_mode")) {
    if (node.wants(1)) throw unsupported("the outputs for training are not supported before opset 14");
    return batch_norm(b, x, {parameter(3), parameter(4)}, parameter(1), parameter(2), epsilon(node));
  }

  // Layers that keep no running statistics are exported in this mode even for inference.
  Ints axes = iota(0, x->rank());
  std::erase(axes, 1);
  const Moments found = moments(b, widen(b, x), axes);
  const float momentum = node.real("momentum", 0.9F);
  const auto update = [&](Value* running, Value* current) {
    Value* kept = b.mul(b.cast(running, current->dtype()), momentum);
    return b.cast(b.add(kept, b.mul(b.reshape(current, running->shape()), 1 - momentum)), running->dtype());
  };
  return {batch_norm(b, x, found, parameter(1), parameter(2), epsilon(node)), update(node.input(3), found.mean),
          update(node.input(4), found.variance)};
}

Items instance(Builder& b, const Call& node) {
  Value* x = node.input(0);
  // Exporters write a group norm as this, on [N, groups, rest]. Each row is then contiguous as it stands.
  if (x->rank() == 3) {
    return scale_and_shift(b, b.apply(op::LayerNorm{epsilon(node)}, {x}), align_to_axis(b, node.input(1), 1, 3),
                           align_to_axis(b, node.input(2), 1, 3));
  }
  return b.to_channels_first(instance_norm(b, b.to_channels_last(x), node.input(1), node.input(2), epsilon(node)));
}

Items group(Builder& b, const Call& node) {
  Value* x = b.to_channels_last(node.input(0));
  const int64_t groups = node.integer("num_groups");
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const auto per_channel = [&](Value* y) {
    if (node.opset() >= 21 || y->shape() == Shape{x->size(-1)}) return y;
    return merge_axes(b, b.expand(b.unsqueeze(y, {1}), {groups, floor_div(x->size(-1), groups)}), 0, 2);
  };
  return b.to_channels_first(
      b.apply(op::GroupNorm{groups, epsilon(node)}, {x, per_channel(node.input(1)), per_channel(node.input(2))}));
}

template <bool Center>
Items layer(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", -1), x->rank());
  Value* y = layer_norm(b, {epsilon(node), Center}, x, axis, node.input(1), node.optional(2));
  if (!node.wants(1) && !node.wants(2)) return y;

  const DType stash = node.dtype("stash_type", DType::kF32);
  Value* wide = widen(b, x);
  const Ints axes = iota(axis, x->rank());
  const Moments found = moments(b, wide, axes);
  Value* spread = Center ? found.variance : b.reduce(op::ReduceFn::kMean, b.mul(wide, wide), axes);
  Value* inverse_deviation = b.cast(b.div(1, b.sqrt(b.add(spread, epsilon(node)))), stash);
  return Center ? Items{y, b.cast(found.mean, stash), inverse_deviation} : Items{y, inverse_deviation};
}

Items mean_variance(Builder& b, const Call& node) {
  Value* x = widen(b, node.input(0));
  const Moments found = moments(b, x, node.integers("axes", Ints{0, 2, 3}));
  Value* y = b.div(b.sub(x, found.mean), b.add(b.sqrt(found.variance), node.real("epsilon", 1e-9F)));
  return b.cast(y, node.input(0)->dtype());
}

Items unit_length(Builder& b, const Call& node) {
  Value* x = widen(b, node.input(0));
  const auto sum = [&](Value* y) { return b.reduce(op::ReduceFn::kSum, y, {node.integer("axis", -1)}); };
  Value* norm = p_norm(b, x, static_cast<double>(node.integer("p", 2)), sum);
  return b.cast(b.div(x, b.select(b.equal(norm, 0), b.scalar(x, 1), norm)), node.input(0)->dtype());
}

Items local_response(Builder& b, const Call& node) {
  return b.to_channels_first(local_response_norm(b, b.to_channels_last(node.input(0)), node.integer("size"),
                                                 node.real("alpha", 1e-4F), node.real("beta", 0.75F),
                                                 node.real("bias", 1)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", batch},
    {"GroupNormalization", group},
    {"InstanceNormalization", instance},
    {"LRN", local_response},
    {"LayerNormalization", layer<true>},
    {"LpNormalization", unit_length},
    {"MeanVarianceNormalization", mean_variance},
    {"RMSNormalization", layer<false>},
    // ONNX Runtime's optimiser writes its own RMS norm into the default domain.
    {"SimplifiedLayerNormalization", layer<false>},
});

}  // namespace

Operators normalization_operators() { return kOperators; }

}  // namespace stretto::onnx
