// What the rules ask about quantised values.
#pragma once

#include <optional>

#include "ir/composites/quantization.h"

namespace stretto::passes {

/// The inputs of a Quantize or Dequantize node.
Coded inputs_of(const Node& node);
/// What `x` is dequantised from, if it is.
std::optional<Coded> dequantized(const Value* x);

/// Whether one constant scale, which is above 0, and one constant zero point serve all elements.
bool has_one_grid(const Coded& x);
/// Whether both have one grid, and it is the same.
bool have_same_grid(const Coded& a, const Coded& b);

/// Whether each element of the result is one of the first operand's, or else 0, so that their grid holds it exactly.
bool keeps_grid(const Node& node);

/// The axis of a MatMul's or Conv's weights along which the result's channels lie.
int64_t column_axis(const Op& product, int64_t weights_rank);

/// Whether the node dequantises constants that a product or a lookup could read as they are.
bool dequantizes_weights(const Node& node);

}  // namespace stretto::passes
