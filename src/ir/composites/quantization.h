// Linear quantisation, spelled out exactly. Scales and zero points broadcast to x; a zero point may be null.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// A scale or zero point shaped to broadcast to x. It has one element, or one for each index along the axis, or, with a
/// `block` size above 0, the shape of x with one for each block along the axis. Null stays null.
Value* spread_parameter(Builder& b, Value* parameter, const Value* x, int64_t axis, int64_t block = 0);

/// round(steps) + zero_point, with ties to even, saturated to the integer type.
Value* round_to_steps(Builder& b, Value* steps, Value* zero_point, DType dtype);
/// The same for x / scale, divided in the type of the scale.
Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point, DType dtype);
/// (x - zero_point) * scale, as float32 or wider.
Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point);
/// x - zero_point as int32, in which products of 8-bit integers add up exactly.
Value* centered_integers(Builder& b, Value* x, Value* zero_point);

struct Quantized {
  Value* steps;
  Value* scale;
  Value* zero_point;
};

/// To uint8, over the range of x's own elements and 0.
Quantized quantize_dynamically(Builder& b, Value* x);

}  // namespace stretto
