// The parts of converters that other families of operators build on.
#pragma once

#include "formats/onnx/call.h"

namespace stretto::onnx {

/// The convolution that the node's attributes describe. x and the result are channels last. The bias may be null.
Value* convolve(Builder& b, const Call& node, Value* x, Value* weights, Value* bias);

/// Its attributes alone.
op::Conv convolution_of(Builder& b, const Call& node, Value* x, Value* weights);

/// What Gemm makes of the node's inputs and attributes.
Value* general_product(Builder& b, const Call& node);

/// Applies rotary position embedding as the node's attributes describe, to its first input, which is [B, S, H * D] or
/// [B, H, S, D]. The cosines and sines are [B or 1, S, pairs].
Value* embed_rotary(Builder& b, const Call& node, Value* cos, Value* sin);

/// The node's `scale` attribute, where 0 also stands for the default.
std::optional<float> attention_scale(const Call& node);

}  // namespace stretto::onnx
