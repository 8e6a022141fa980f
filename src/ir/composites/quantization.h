// Linear quantisation, of any type. Scales and zero points broadcast to x; a zero point may be null.
#pragma once

#include "ir/builder.h"

namespace stretto {

inline bool is_byte(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

/// A scale or zero point shaped to broadcast to x. It has one element, or one for each index along the axis, or, with a
/// `block` size above 0, the shape of x with one for each block along the axis. Null stays null.
Value* spread_parameter(Builder& b, Value* parameter, const Value* x, int64_t axis, int64_t block = 0);

/// round(steps) + zero_point, with ties to even, saturated to the integer type.
Value* round_to_steps(Builder& b, Value* steps, Value* zero_point, DType dtype);
/// The same for x / scale, divided in the type of the scale. From float32 to 8 bits, this is an op::Quantize.
Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point, DType dtype);
/// (x - zero_point) * scale, as float32 or wider. From 8 bits to float32, this is an op::Dequantize.
Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point);
/// x - zero_point as int32, in which products of 8-bit integers add up exactly.
Value* centered_integers(Builder& b, Value* x, Value* zero_point);

/// Integers and what they stand for. Without a scale, `values` are real numbers already.
struct Coded {
  Value* values = nullptr;
  Value* scale = nullptr;
  Value* zero_point = nullptr;
};

inline Value* dequantize(Builder& b, const Coded& x) { return dequantize(b, x.values, x.scale, x.zero_point); }

/// The same with a scale and a zero point for each run of `block` indices along the axis, which divides its size.
Value* dequantize_blocks(Builder& b, const Coded& x, int64_t axis, int64_t block);

/// To uint8, over the range of x's own elements and 0: one for each line along `axes`, or without any, one for all.
Coded quantize_dynamically(Builder& b, Value* x, const Ints& axes = {});

/// An op::Quantized, whose `operands` attribute is filled in. Of `result`, only the scale and the zero point count.
Value* apply_quantized(Builder& b, op::Quantized op, std::vector<Coded> operands, const Coded& result = {});
/// The operands of such a node, and after them the scale and zero point of its result.
std::vector<Coded> coded_operands(const op::Quantized& op, const Values& inputs);

}  // namespace stretto
