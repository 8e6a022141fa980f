// Layers that apply other layers: models, TimeDistributed and SpectralNormalization.
#include <array>

#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

/// A model adds or drops a last axis of size 1 to meet its input's rank.
Value* conform(Builder& b, Value* x, const Item& input) {
  const auto* sizes = input[input["batch_shape"].is_none() ? "batch_input_shape" : "batch_shape"].as<Item::List>();
  if (sizes != nullptr && !sizes->empty()) {
    if (x->rank() == std::ssize(*sizes) + 1 && x->size(-1) == 1) x = b.squeeze(x, {-1});
    if (x->rank() + 1 == std::ssize(*sizes) && sizes->back().integer(-1) == 1) x = b.unsqueeze(x, {-1});
  }
  return b.cast(x, input["dtype"].dtype(x->dtype()));
}

Results model(Builder& b, const Call& call) {
  const Layer& layer = call.layer();
  // A model casts to its inputs' types, and not to that of its policy.
  const std::vector<const Item*> given = call.at(0).leaves();
  Flows inputs = call.flows();
  for (size_t i = 0; inputs.size() == given.size() && i < std::min(inputs.size(), layer.network.inputs.size()); ++i) {
    Value* x = call.tensor(*given[i]);
    const Layer* declared = layer.member(layer.network.inputs[i].source.layer);
    inputs[i].value = declared != nullptr ? conform(b, x, declared->config) : x;
  }
  return call.scope().run(b, layer.network, inputs);
}

/// Applies the layer once, to all steps as one batch.
Results time_distributed(Builder& b, const Call& call) {
  const Flows inputs = call.flows();
  const Shape leading = sizes_between(inputs[0].value, 0, 2);
  Item::List merged;
  for (const auto& [value, mask] : inputs) {
    const bool masks_within_steps = mask != nullptr && mask->rank() > 2;
    merged.push_back(argument(merge_axes(b, value, 0, 2), masks_within_steps ? merge_axes(b, mask, 0, 2) : nullptr));
  }
  Flows outputs = call.scope().apply(b, call.part("layer"), {merged.size() == 1 ? merged[0] : Item(merged)});
  Value* outer_mask = inputs[0].mask;
  for (auto& [value, mask] : outputs) {
    value = split_axis(b, value, 0, leading);
    if (call.since(kKeras3)) {
      mask = call.since(kWrappersDropMasks) ? nullptr : outer_mask;
    } else if (mask != nullptr) {
      mask = split_axis(b, mask, 0, leading);
    } else if (outer_mask != nullptr) {
      mask = b.reduce(op::ReduceFn::kMax, outer_mask, iota(2, std::max<int64_t>(outer_mask->rank(), 2)), false);
    }
  }
  return outputs;
}

/// Training keeps the wrapped layer's own kernel normalised.
Results spectral_normalization(Builder& b, const Call& call) {
  return call.scope().apply(b, call.part("layer"), {call.at(0)}).at(0).value;
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Functional Model Sequential Pipeline", model, "inputs ..."},
    {"TimeDistributed", time_distributed, "inputs layer"},
    {"SpectralNormalization", spectral_normalization, "inputs layer power_iterations", kDropsMask,
     [](const Item&) { return WeightNames{{}, {"vector_u"}}; }},
});

}  // namespace

Definitions wrapper_layers() { return kLayers; }

}  // namespace stretto::keras
