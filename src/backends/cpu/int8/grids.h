// The scales and zero points of a quantised node, where they are constants that the kernels can prepare for.
#pragma once

#include <optional>
#include <vector>

#include "ir/composites/quantization.h"

namespace stretto::cpu {

/// What a tensor's elements stand for, with bytes seen as unsigned: ((byte ^ flip) - zero) * scale.
struct Grid {
  DType dtype = DType::kF32;
  float scale = 1;
  int32_t zero = 0;

  bool is_bytes() const { return is_byte(dtype); }
  uint8_t flip() const { return dtype == DType::kI8 ? 0x80 : 0; }
  /// The attributes of the row functions that quantise and dequantise.
  op::Unary attributes() const { return {.a = scale, .b = static_cast<float>(zero - flip())}; }
};

/// Nothing unless the scale and zero point are each absent or one constant.
std::optional<Grid> grid_of(DType dtype, const Value* scale, const Value* zero_point);
/// An absent operand counts as float32.
std::optional<Grid> grid_of(const Coded& x);

/// A parameter of a tensor of shape `whole`, for each index along `axis`. Nothing unless it is absent, or a constant
/// that varies along no other axis.
std::optional<std::vector<float>> along_axis(const Value* parameter, float if_absent, IntSpan whole, int64_t axis);

}  // namespace stretto::cpu
