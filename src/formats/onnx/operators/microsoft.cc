// The fused operators that ONNX Runtime's optimisers write, apart from attention.
#include <array>

#include "base/text.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

using op::UnaryFn;

Value* plus(Builder& b, Value* x, Value* addend) { return addend != nullptr ? b.add(x, addend) : x; }

template <UnaryFn Fn>
Items biased_gelu(Builder& b, const Call& node) {
  return b.unary(Fn, plus(b, node.input(0), node.optional(1)));
}

Items quick_gelu(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return b.mul(x, b.sigmoid(scaled(b, x, node.real("alpha", 1.702F))));
}

Items bias_split_gelu(Builder& b, const Call& node) {
  const Values halves = split_evenly(b, b.add(node.input(0), node.input(1)), -1, 2);
  return b.mul(halves[0], b.gelu(halves[1]));
}

op::Unary fused_activation(const Call& node, const std::vector<float>& parameters) {
  const std::string name = node.text("activation", "");
  const auto with = [&](UnaryFn fn, size_t count) {
    if (parameters.size() < count) throw invalid("the activation {} lacks its parameters", quote(name));
    return op::Unary{fn, parameters[0], count > 1 ? parameters[1] : 0};
  };
  if (name.empty()) return {};
  if (name == "Relu") return op::kRelu;
  if (name == "Tanh") return {UnaryFn::kTanh};
  if (name == "Sigmoid") return {UnaryFn::kSigmoid};
  if (name == "Softplus") return {UnaryFn::kSoftplus};
  if (name == "HardSwish") return {UnaryFn::kHardSwish};
  if (name == "LeakyRelu") return with(UnaryFn::kLeakyRelu, 1);
  if (name == "Elu") return with(UnaryFn::kElu, 1);
  if (name == "Clip") return with(UnaryFn::kClamp, 2);
  if (name == "HardSigmoid") return with(UnaryFn::kHardSigmoid, 2);
  throw unsupported("the activation {} is not supported", quote(name));
}

Items fused_conv(Builder& b, const Call& node) {
  Value* y = convolve(b, node, b.to_channels_last(node.input(0)), node.input(1), node.optional(2));
  return b.unary(fused_activation(node, node.reals("activation_params")),
                 plus(b, b.to_channels_first(y), node.optional(3)));
}

Items fused_gemm(Builder& b, const Call& node) {
  std::vector<float> parameters = node.reals("activation_alpha");
  if (node.has("activation_beta")) parameters.push_back(node.real("activation_beta"));
  return b.unary(fused_activation(node, parameters), general_product(b, node));
}

Items fused_matmul(Builder& b, const Call& node) {
  const auto operand = [&](Value* x, std::string_view batch_flag, std::string_view flag) {
    if (node.flag(batch_flag)) x = b.move_axis(x, 0, -2);
    return node.flag(flag) && x->rank() > 1 ? b.move_axis(x, -1, -2) : x;
  };
  Value* y = b.matmul(operand(node.input(0), "transBatchA", "transA"), operand(node.input(1), "transBatchB", "transB"));
  return scaled(b, y, node.real("alpha", 1));
}

op::LayerNorm norm_of(const Call& node, bool center) { return {node.real("epsilon", 1e-12F), center}; }

template <bool Center>
Items skip_layer_norm(Builder& b, const Call& node) {
  if (node.wants(1) || node.wants(2)) throw unsupported("the statistics, which serve training, are not supported");
  Value* sum = b.add(plus(b, node.input(0), node.optional(Center ? 4 : 3)), node.input(1));
  Value* y = layer_norm(b, norm_of(node, Center), sum, -1, node.input(2), Center ? node.optional(3) : nullptr);
  return {y, Nothing(), Nothing(), sum};
}

Items embed_layer_norm(Builder& b, const Call& node) {
  Value* tokens = node.input(0);
  Value* places = node.optional(8) != nullptr ? node.input(8) : b.iota(tokens->size(1));
  Value* sum = b.add(b.gather(node.input(2), tokens, 0), b.gather(node.input(3), places, 0));
  if (Value* segments = node.optional(1)) sum = b.add(sum, b.gather(node.input(4), segments, 0));
  Value* lengths = node.optional(7) != nullptr
                       ? b.reduce(op::ReduceFn::kSum, b.cast(b.equal(node.input(7), 1), DType::kI32), {1}, false)
                       : b.full(DType::kI32, {tokens->size(0)}, 0);
  return {layer_norm(b, norm_of(node, true), sum, -1, node.input(5), node.input(6)), lengths, sum};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft::BiasGelu", biased_gelu<UnaryFn::kGelu>},
    {"com.microsoft::BiasSplitGelu", bias_split_gelu},
    {"com.microsoft::EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft::FastGelu", biased_gelu<UnaryFn::kGeluTanh>},
    {"com.microsoft::FusedConv", fused_conv},
    {"com.microsoft::FusedGemm", fused_gemm},
    {"com.microsoft::FusedMatMul", fused_matmul},
    {"com.microsoft::Gelu", biased_gelu<UnaryFn::kGelu>},
    {"com.microsoft::QuickGelu", quick_gelu},
    {"com.microsoft::SkipLayerNormalization", skip_layer_norm<true>},
    {"com.microsoft::SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
});

}  // namespace

Operators microsoft_operators() { return kOperators; }

}  // namespace stretto::onnx
