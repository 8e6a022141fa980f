// Layers that are activations with options or weights.
#include <array>

#include "formats/keras/shared.h"

namespace stretto::keras {
namespace {

using op::UnaryFn;

Results activation(Builder& b, const Call& call) {
  const Layer* function = call.layer().part("activation");
  return call.activate(b, function == nullptr || function->kind == "linear" ? call.input() : call.real_input());
}

template <UnaryFn Fn>
Results with_slope(Builder& b, const Call& call) {
  return b.unary({Fn, static_cast<float>(call.at(1).real())}, call.real_input());
}

Results prelu(Builder& b, const Call& call) {
  return b.binary(op::BinaryFn::kPrelu, call.real_input(), call.weight("alpha"));
}

Results thresholded_relu(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return masked(b, x, b.less(call["theta"].real(), x));
}

/// Unlike any other mask, this one lines up with the last axes.
Results softmax(Builder& b, const Call& call) {
  Value* x = call.real_input();
  Value* mask = call.mask();
  const Ints axes = sorted_axes(call["axis"], x->rank());
  if (mask == nullptr) return softmax_over(b, x, axes);
  Value* y = softmax_over(b, b.select(mask, x, b.scalar(x, x->dtype() == DType::kF16 ? -3e4 : -1e9)), axes);
  return call.since(kSoftmaxZeroesMasked) ? b.select(mask, y, b.scalar(y, 0)) : y;
}

constexpr auto kLayers = std::to_array<Definition>({
    {"Activation", activation, "inputs activation", kKeepsMask},
    {"ELU", with_slope<UnaryFn::kElu>, "inputs alpha=1", kKeepsMask},
    {"LeakyReLU", with_slope<UnaryFn::kLeakyRelu>, "inputs negative_slope|alpha=0.3", kKeepsMask},
    {"PReLU", prelu, "inputs shared_axes", kKeepsMask, [](const Item&) { return WeightNames{{"alpha"}}; }},
    {"ReLU", rectify, "inputs negative_slope max_value threshold", kKeepsMask},
    {"Softmax", softmax, "inputs mask axis=-1", kKeepsMask},
    {"ThresholdedReLU", thresholded_relu, "inputs theta=1", kKeepsMask},
});

}  // namespace

Definitions activation_layers() { return kLayers; }

}  // namespace stretto::keras
