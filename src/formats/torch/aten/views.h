// The kinds of view. Each shares the storage of the tensor that it is taken of. Axes count from the front.
#pragma once

#include "formats/torch/aten/memory.h"

namespace stretto::torch {

/// A view, whether or not strides could express it.
TensorRef reshaped_view(Memory& memory, const TensorRef& x, const Shape& shape);
TensorRef permuted_view(Memory& memory, const TensorRef& x, const Ints& order);
/// The bounds are in range.
TensorRef sliced_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& start, const Dim& size,
                      int64_t step = 1);
/// The slice at an index that is in range, without the axis.
TensorRef selected_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& index);
/// The same for an int64 scalar, which may count from the end.
TensorRef selected_view(Memory& memory, const TensorRef& x, int64_t axis, const TensorRef& index);
TensorRef expanded_view(Memory& memory, const TensorRef& x, const Shape& shape);
/// The diagonal becomes the last axis.
TensorRef diagonal_view(Memory& memory, const TensorRef& x, int64_t offset, int64_t rows, int64_t columns);
/// Each window of `size` elements along the axis, as a new last axis.
TensorRef unfolded_view(Memory& memory, const TensorRef& x, int64_t axis, const Dim& size, const Dim& step);
/// Any window on the storage of x.
TensorRef strided_view(Memory& memory, const TensorRef& x, const Shape& shape, const Layout& layout);
/// The same bits as a type of the same size.
TensorRef retyped_view(Memory& memory, const TensorRef& x, DType dtype);

}  // namespace stretto::torch
