// PyTorch's rules for strides. No element moves because of them, but they decide which tensors share their storage.
#pragma once

#include <optional>

#include "formats/torch/aten/tensor_ref.h"

namespace stretto::torch {

/// Without gaps, with the axes in that order from the outermost.
Layout dense_layout(const Shape& shape, const Ints& order);
/// Whether the tensor lies so. The stride along an axis of size 1 makes no difference.
bool is_dense(const TensorRef& x, const Ints& order);

/// The axes by falling stride, which is the order that the result of an elementwise operator inherits.
Ints memory_order(const TensorRef& x);
Ints channels_last_order(int64_t rank);
/// The order that a c10::MemoryFormat asks for.
Ints order_for_format(int64_t format, const TensorRef& x);

/// The layout of x under another shape, unless that takes a copy.
std::optional<Layout> reshaped_layout(const TensorRef& x, const Shape& shape);

}  // namespace stretto::torch
