// What the converters of layers and of operations have in common. Images are channels last here.
#pragma once

#include <functional>

#include "formats/keras/call.h"

namespace stretto::keras {

/// keras.backend.epsilon().
inline constexpr double kEpsilon = 1e-7;

/// Since then, what a mask hides weighs 0 in a softmax, even if it hides everything.
inline constexpr Version kSoftmaxZeroesMasked{3, 10};
/// Since then, recurrent layers and TimeDistributed use a mask but do not pass it on.
inline constexpr Version kWrappersDropMasks{3, 16};

// ---- Windows, which follow the call's "strides", "padding" and "dilation_rate" ----

/// An option with one entry for each spatial axis. TensorFlow's functions may also list the batch and the channels.
Ints spatial_list(const Call& call, std::string_view name, size_t rank);
/// A window of these sizes, padded for the image x. Without strides, it moves by `default_strides`, or by 1.
op::Window window_over(const Call& call, const Value* x, const Ints& kernel, const Ints& default_strides = {});
/// The kernel is [sizes..., C / groups, O].
Value* convolve(Builder& b, const Call& call, Value* x, Value* kernel, int64_t groups = 1);
/// The kernel is [sizes..., C, multiplier].
Value* convolve_depthwise(Builder& b, const Call& call, Value* x, Value* kernel);
/// The kernel is [sizes..., O, C].
Value* convolve_transposed(Builder& b, const Call& call, Value* x, Value* kernel);
/// A Keras kernel in the layout of op::Conv.
Value* filter_of(Builder& b, const Call& call, Value* kernel);

Results max_pool(Builder& b, const Call& call);
Results average_pool(Builder& b, const Call& call);
Results adaptive_max_pool(Builder& b, const Call& call);
Results adaptive_average_pool(Builder& b, const Call& call);

// ---- Images ----

/// Applies a function of [N, H, W, C] to images in the call's data format, which may lack the batch axis.
Value* on_images(Builder& b, const Call& call, Value* x, const std::function<Value*(Value*)>& function);
/// tf.image.resize, to [height, width]. The result is float32 unless the method is "nearest".
Value* resize_images(Builder& b, Value* x, const Shape& sizes, const std::string& method, bool antialias = false);
/// The same as the call's options say, which may crop or pad to the new aspect ratio first.
Value* resize_as_asked(Builder& b, const Call& call, Value* x, const Shape& sizes);

// ---- Others ----

/// x / sqrt(max(sum(x^2), floor)).
Value* unit_length(Builder& b, Value* x, const Ints& axes, double floor);
/// Over any axes. The scale and the bias, which may be null, have one element for each position along them.
Value* normalize_axes(Builder& b, const op::LayerNorm& norm, Value* x, const Ints& axes, Value* scale, Value* bias);
/// The axes, counted from the front and sorted.
Ints sorted_axes(const Item& axes, int64_t rank);
/// A tensor with one element for each position along the sorted axes of x, shaped to broadcast to x. Null stays null.
Value* spread_over(Builder& b, Value* values, const Value* x, const Ints& axes);
/// Adds axes at the end of a mask, so that it broadcasts to a tensor of this rank.
Value* align_mask(Builder& b, Value* mask, int64_t rank);
/// x where the mask holds, and the number elsewhere. A null mask holds everywhere.
Value* masked(Builder& b, Value* x, Value* mask, double elsewhere = 0);
/// Each element of the axis, `count` times in a row.
Value* repeat_elements(Builder& b, Value* x, int64_t axis, const Dim& count);
/// Over several axes together.
Value* softmax_over(Builder& b, Value* x, const Ints& axes);
/// How many of the ascending `bounds` each element reaches, as int64.
Value* bucketize(Builder& b, Value* x, Value* bounds);
/// As keras.activations.relu, with its three options.
Results rectify(Builder& b, const Call& call);

}  // namespace stretto::keras
