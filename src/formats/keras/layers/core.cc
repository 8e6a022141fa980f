// Dense layers, embeddings, masks, and the layers that only act in training.
#include <array>

#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "ir/composites/einsum.h"
#include "ir/composites/normalization.h"

namespace stretto::keras {
namespace {

using op::ReduceFn;
using op::UnaryFn;

Results identity(Builder& /*b*/, const Call& call) { return call.flows(); }

Results random_in_training(Builder& /*b*/, const Call& call) {
  if (call.scope().is_training() && call["rate"].real(1) > 0) {
    throw unsupported("it is called with training=True, so it is random");
  }
  return call.flows();
}

Value* bias_and_activation(Builder& b, const Call& call, Value* x) {
  return call.activate(b, scale_and_shift(b, x, nullptr, call.weight("bias")));
}

Results dense(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return bias_and_activation(b, call, b.matmul(x, call.weight("kernel", {x->size(-1), call["units"].integer()})));
}

/// Weights count as -1, 0 or 1. Without a threshold, their mean size sets one, and scales the result.
Results ternary_dense(Builder& b, const Call& call) {
  Value* x = call.real_input();
  Value* kernel = call.weight("kernel", {x->size(-1), call["units"].integer()});
  Value* sizes = b.unary(UnaryFn::kAbs, kernel);
  Value* mean = b.reduce(ReduceFn::kMean, sizes, {0, 1});
  const bool adapts = call["threshold"].is_none();
  Value* threshold = adapts ? b.mul(mean, 0.5) : b.scalar(kernel, call["threshold"].real());
  Value* signs = masked(b, b.unary(UnaryFn::kSign, kernel), b.less(threshold, sizes));
  return bias_and_activation(b, call, b.matmul(x, adapts ? b.mul(signs, mean) : signs));
}

Results einsum_dense(Builder& b, const Call& call) {
  return bias_and_activation(b, call, einsum(b, call["equation"].text(), {call.real_input(), call.weight("kernel")}));
}

WeightNames einsum_weights(const Item& config) {
  return config["bias_axes"].is_none() ? WeightNames{{"kernel"}} : WeightNames{{"kernel", "bias"}};
}

Results embedding(Builder& b, const Call& call) {
  // Indices often arrive as floats, which a 16-bit policy must not round.
  Value* given = call.tensor(call.at(0));
  Value* indices = given->dtype() == DType::kI64 ? given : b.cast(given, DType::kI32);
  const Shape shape{call["input_dim"].integer(), call["output_dim"].integer()};
  Value* rows = b.gather(call.weight("embeddings", shape), indices, 0);
  return Flow{rows, call["mask_zero"].flag() ? b.cast(given, DType::kBool) : nullptr};
}

Results reversible_embedding(Builder& b, const Call& call) {
  if (!call["reverse"].flag()) return embedding(b, call);
  const DType dtype = call["reverse_dtype"].dtype(call.dtype());
  Value* own = call.weight("reverse_embeddings", dtype);
  Value* kernel = own != nullptr ? own : b.transpose(call.weight("embeddings", dtype), {1, 0});
  Value* logits = b.matmul(b.cast(call.tensor(call.at(0)), dtype), kernel);
  const double cap = call["logit_soft_cap"].real(0);
  return cap != 0 ? b.mul(b.unary(UnaryFn::kTanh, b.div(logits, cap)), cap) : logits;
}

WeightNames embedding_weights(const Item& config) {
  return config["tie_weights"].flag(true) ? WeightNames{{"embeddings"}}
                                          : WeightNames{{"embeddings", "reverse_embeddings"}};
}

Results masking(Builder& b, const Call& call) {
  Value* x = call.input();
  Value* mask = b.reduce(ReduceFn::kMax, b.logical_not(b.equal(x, call["mask_value"].real())), {-1}, false);
  return Flow{masked(b, x, mask), mask};
}

/// The residual of InceptionResNetV2.
Results scaled_sum(Builder& b, const Call& call) {
  const Flows inputs = call.flows();
  if (inputs.size() != 2) throw invalid("it takes 2 inputs, not {}", inputs.size());
  return b.add(inputs[0].value, b.mul(inputs[1].value, call["scale"].real()));
}

/// ConvNeXt's.
Results layer_scale(Builder& b, const Call& call) {
  return b.mul(call.real_input(), call.weight("gamma", {call["projection_dim"].integer()}));
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Dense", dense, "inputs units activation use_bias", kKeepsMask, kernel_and_bias},
    {"TernaryDense", ternary_dense, "inputs units threshold activation use_bias", kKeepsMask, kernel_and_bias},
    {"EinsumDense", einsum_dense, "inputs equation output_shape bias_axes activation", kDropsMask, einsum_weights},
    {"Embedding", embedding, "inputs input_dim output_dim mask_zero input_length", kDropsMask, embedding_weights},
    {"ReversibleEmbedding", reversible_embedding,
     "inputs reverse input_dim output_dim mask_zero tie_weights reverse_dtype logit_soft_cap", kDropsMask,
     embedding_weights},
    {"Masking", masking, "inputs mask_value=0"},
    {"InputLayer Identity ActivityRegularization AddLoss AddMetric MaxNumBoundingBoxes", identity, "inputs ..."},
    {"Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout GaussianNoise "
     "StochasticDepth",
     random_in_training, "inputs rate|stddev|drop_path_rate ..."},
    {"AugMix CutMix Equalization MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter "
     "RandomContrast RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHeight "
     "RandomHue RandomInvert RandomPerspective RandomPosterization RandomRotation RandomSaturation RandomSharpness "
     "RandomShear RandomTranslation RandomWidth RandomZoom Solarization",
     [](Builder& b, const Call& call) -> Results {
       return b.cast(random_in_training(b, call).at(0).value, call.dtype());
     },
     "inputs ..."},
    {"CustomScaleLayer Custom>CustomScaleLayer", scaled_sum, "inputs scale"},
    {"LayerScale", layer_scale, "inputs projection_dim init_values", kDropsMask,
     [](const Item&) { return WeightNames{{"gamma"}}; }},
});

}  // namespace

Definitions core_layers() { return kLayers; }

}  // namespace stretto::keras
