// Rearranging elements by the rules that NumPy and the frameworks share. Axes may count from the end.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// Whether the Dim cannot be negative, by its formula or because it is the size of some value in the graph.
bool is_natural(const Builder& b, const Dim& size);

/// The sizes of axes `first` to `last` - 1.
Shape sizes_between(const Value* x, int64_t first, int64_t last);
Shape joined(Shape front, const Shape& back);

/// One size may be -1, for whatever is left. With `zero_copies`, a 0 stands for x's size along the same axis.
Value* reshape_inferring(Builder& b, Value* x, Shape shape, bool zero_copies = false);
/// The same, with the sizes in an integer vector.
Value* reshape_inferring(Builder& b, Value* x, Value* shape, bool zero_copies = false);
/// Merges axes `first` to `last` - 1, which count from the front, into one. None at all give an axis of size 1.
Value* merge_axes(Builder& b, Value* x, int64_t first, int64_t last);
/// Replaces an axis with several.
Value* split_axis(Builder& b, Value* x, int64_t axis, const Shape& sizes);
/// A vector as a tensor that broadcasts along `axis` of one of this rank.
Value* align_to_axis(Builder& b, Value* vector, int64_t axis, int64_t rank);

/// x[start:end:step] along the axis, by Python's rules: bounds may count from the end, and are clamped.
Value* slice_range(Builder& b, Value* x, int64_t axis, const Dim& start, const Dim& end, int64_t step = 1);
/// x[index] along the axis, which goes away. The index is in range.
Value* slice_at(Builder& b, Value* x, int64_t axis, const Dim& index);
Value* flip(Builder& b, Value* x, int64_t axis);
Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes);
/// Into `count` parts of one size, except that the last may be smaller.
Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t count);
/// Joins along a new axis.
Value* stack(Builder& b, Values parts, int64_t axis);
Value* tile(Builder& b, Value* x, const Shape& repeats);
/// Pads one axis with a scalar, or with 0. A negative amount crops.
Value* pad_axis(Builder& b, Value* x, int64_t axis, const Dim& before, const Dim& after, Value* value = nullptr);

/// Where a block's pixels lie among the channels: each pixel's channels together, or each channel's pixels.
enum class BlockOrder { kPixelsFirst, kChannelsFirst };
/// These take and give [N, H, W, C].
Value* depth_to_space(Builder& b, Value* x, int64_t block, BlockOrder order);
Value* space_to_depth(Builder& b, Value* x, int64_t block, BlockOrder order);

}  // namespace stretto
