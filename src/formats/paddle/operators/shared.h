// The parts of converters that several families of operators use.
#pragma once

#include "formats/paddle/call.h"

namespace stretto::paddle {

bool is_channels_last(const Call& c);
/// From the operation's layout to channels last, and back.
Value* to_image(Builder& b, const Call& c, Value* x);
Value* from_image(Builder& b, const Call& c, Value* x);

/// A window over the image x, which is channels last, with the operation's strides, dilations and padding.
op::Window window_over(const Call& c, const Value* x, Ints kernel);

/// An activation that an attribute names. An empty name is none.
op::Unary named_activation(std::string_view name);

/// The array in the form that can pass through a branch or a loop. An empty one is given this type and rank.
PackedList as_packed(Builder& b, const Array& array, DType dtype, int64_t rank);
/// What "slice" makes of an array.
Items slice_array(Builder& b, const Call& c, bool gives_array);

}  // namespace stretto::paddle
