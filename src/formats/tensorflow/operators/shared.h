// What several families of converters share.
#pragma once

#include "formats/tensorflow/operators.h"

namespace stretto::tensorflow {

/// Applies the operators that Grappler's fused ones list in `fused_ops`, whose operands follow the first two inputs.
/// x and the result are channels last.
Value* apply_fused(Builder& b, const Call& node, Value* x);
/// From -pi to pi.
Value* angle_of(Builder& b, const Complex& z);
/// Pads as the attribute mode says, by a pair of amounts for each axis.
Value* mirror_pad(Builder& b, const Call& node, Value* x, const Shape& amounts);
/// Gathers along an axis, with leading axes that the indices share.
Value* gather_batched(Builder& b, Value* x, Value* indices, int64_t axis, int64_t batch_rank);
/// x with the updates applied to the rows that the indices name. A scalar update stands for each.
Value* scatter_rows(Builder& b, op::ScatterFn fn, Value* x, Value* indices, Value* updates);
/// x with the slice that inputs 1 to 3 and the masks describe replaced by input 4.
Value* update_strided_slice(Builder& b, const Call& node, Value* x);
/// The window that the attributes padding and explicit_paddings give over images of these sizes. The strides and
/// dilations have an entry for every axis, in the operator's layout.
op::Window padded_window(const Call& node, const Shape& sizes, Ints kernel, const Ints& strides, const Ints& dilations);
/// Of a list with an entry for every axis, those of the spatial ones. The others must be 1.
Ints spatial_entries(const Call& node, const Ints& list, size_t count);
/// x as a bool scalar, by the rule of If and While.
Value* truth_of(Builder& b, Value* x);
Items while_loop(Builder& b, const Call& node);

}  // namespace stretto::tensorflow
