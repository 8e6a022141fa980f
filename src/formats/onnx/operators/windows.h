// What other converters share with Conv.
#pragma once

#include "formats/onnx/call.h"

namespace stretto::onnx {

/// The convolution that the node's attributes describe. x and the result are channels last. The bias may be null.
Value* convolve(Builder& b, const Call& node, Value* x, Value* weights, Value* bias);

}  // namespace stretto::onnx
