// Sliding windows: the frameworks' ways of padding them, and what can be made of their taps. Images are channels last.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// A window with no padding. Empty strides or dilations are all 1. Throws unless there is a positive entry for each
/// axis.
op::Window make_window(Ints kernel, Ints strides = {}, Ints dilations = {});
/// How many pixels the dilated kernel spans along an axis.
Dim reach(const op::Window& window, size_t axis);
/// The sizes between the batch and the channels. Throws unless the window has as many axes.
Shape spatial_sizes(const Value* x, const op::Window& window);

/// The side that takes the odd pixel of an uneven padding. TensorFlow's SAME has it after.
enum class OddPixel { kAfter, kBefore };
/// Shares `total` out between the two sides of an axis.
void split_padding(op::Window& window, size_t axis, const Dim& total, OddPixel odd);
/// Pads so that each size of the result is the input's divided by the stride, rounded up.
void pad_same(op::Window& window, const Shape& sizes, OddPixel odd);
/// Extends the padding so that a last, partial place counts, unless it would start past the input: ceil mode.
void round_places_up(op::Window& window);

/// [N, spatial..., C] -> [N, places..., taps, C]: what the window covers at each place. The scalar `fill` pads.
Value* unfold(Builder& b, Value* x, const op::Window& window, Value* fill);
/// The reverse, [N, places, taps, C] -> [N, sizes..., C], which adds up what overlaps.
Value* fold(Builder& b, Value* patches, const op::Window& window, const Shape& sizes);
/// For each element of the max pool `pooled`, the first pixel of x that has its value, counted in row-major order.
Value* max_pool_positions(Builder& b, Value* x, Value* pooled, const op::Window& window);

}  // namespace stretto
