// Convolutions, and the locally connected layers, which are convolutions without shared weights.
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::keras {
namespace {

enum class Padding { kValid, kSame, kCausal };

Padding padding_of(const Call& call) {
  using enum Padding;
  return call.choice<Padding>(
      "padding", {{"valid", kValid}, {"same", kSame}, {"causal", kCausal}, {"VALID", kValid}, {"SAME", kSame}});
}

Ints kernel_sizes(const Value* kernel) { return to_ints(sizes_between(kernel, 0, kernel->rank() - 2)); }

/// A weight of the shape [kernel_size..., rows, columns].
Value* kernel_of(const Call& call, std::string_view name, const Dim& rows, const Dim& columns) {
  return call.weight(
      name,
      joined(to_shape(call["kernel_size"].integers(std::max<int64_t>(call.input()->rank() - 2, 1))), {rows, columns}));
}

Value* finish(Builder& b, const Call& call, Value* y) {
  return call.activate(b, call.from_channels_last(scale_and_shift(b, y, nullptr, call.weight("bias", {y->size(-1)}))));
}

/// Keras 2 takes any number of batch axes.
Results conv(Builder& b, const Call& call) {
  Value* x = call.real_input();
  Value* kernel = kernel_of(call, "kernel", -1, call["filters"].integer());
  const int64_t batch_rank = std::max<int64_t>(x->rank() - kernel->rank() + 1, 1);
  Value* images = call.to_channels_last(merge_axes(b, x, 0, batch_rank));
  Value* y = finish(b, call, convolve(b, call, images, kernel, call["groups"].integer(1)));
  return split_axis(b, y, 0, sizes_between(x, 0, batch_rank));
}

Results conv_transpose(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.real_input());
  return finish(b, call, convolve_transposed(b, call, x, kernel_of(call, "kernel", call["filters"].integer(), -1)));
}

Value* depthwise_step(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.real_input());
  return convolve_depthwise(b, call, x, kernel_of(call, "kernel", x->size(-1), call["depth_multiplier"].integer(1)));
}

Results depthwise_conv(Builder& b, const Call& call) { return finish(b, call, depthwise_step(b, call)); }

Results separable_conv(Builder& b, const Call& call) {
  Value* x = depthwise_step(b, call);
  const Ints ones(x->rank() - 2, 1);
  Value* kernel = call.weight("pointwise_kernel", joined(to_shape(ones), {x->size(-1), call["filters"].integer()}));
  return finish(b, call, b.apply(op::Conv{make_window(ones)}, {x, filter_of(b, call, kernel)}));
}

WeightNames separable_weights(const Item& config) {
  WeightNames names = kernel_and_bias(config);
  names.trainable.insert(names.trainable.begin() + 1, "pointwise_kernel");
  return names;
}

// ---- Locally connected ----

/// The first implementation keeps one matrix for each place: [places, taps and channels, filters].
Value* connect_patches(Builder& b, const Call& call, Value* x, const op::Window& window) {
  Value* patches = unfold(b, call.to_channels_last(x), window, nullptr);
  const int64_t rank = patches->rank();
  if (call.channels_first()) patches = b.move_axis(patches, -1, -2);
  Value* rows = b.move_axis(merge_axes(b, merge_axes(b, patches, rank - 2, rank), 1, rank - 2), 0, 1);
  Value* y = b.matmul(rows, call.weight("kernel", {rows->size(0), rows->size(2), call["filters"].integer()}));
  return call.from_channels_last(split_axis(b, b.move_axis(y, 0, 1), 1, sizes_between(patches, 1, rank - 2)));
}

/// bool [an image's axes..., the result's axes...]: which pixels feed which places.
Value* connections(Builder& b, const Call& call, const Value* x, const op::Window& window) {
  const int64_t rank = x->rank() - 1;
  const int64_t first = call.channels_first() ? 1 : 0;
  const bool is_same = padding_of(call) == Padding::kSame;
  Shape shape = joined(sizes_between(x, 1, rank + 1), Shape(rank, call["filters"].integer()));
  Value* connected = b.scalar(DType::kBool, 1);
  for (int64_t i = 0; i + 1 < rank; ++i) {
    const int64_t axis = first + i;
    const int64_t size = window.kernel[i];
    shape[rank + axis] = ceil_div(shape[axis] - (is_same ? 0 : size - 1), window.strides[i]);
    Value* starts = b.mul(positions(b, shape[rank + axis], rank + axis, 2 * rank), b.size(window.strides[i]));
    Value* taps = b.add(b.sub(positions(b, shape[axis], axis, 2 * rank), starts), b.size(is_same ? size / 2 : 0));
    Value* inside = b.binary(op::BinaryFn::kAnd, b.less_equal(0, taps), b.less(taps, b.size(size)));
    connected = b.binary(op::BinaryFn::kAnd, connected, inside);
  }
  return b.expand(connected, shape);
}

/// The second keeps a dense matrix, and the third its connected elements, by output and then by input.
Value* connect_densely(Builder& b, const Call& call, Value* x, const op::Window& window) {
  const int64_t rank = x->rank() - 1;
  Value* connected = connections(b, call, x, window);
  const Shape results = sizes_between(connected, rank, 2 * rank);
  Value* pattern = b.reshape(connected, {product(sizes_between(x, 1, rank + 1)), product(results)});
  Value* kernel = call.weight("kernel");
  if (call["implementation"].integer() == 3) {
    Value* by_output = b.transpose(pattern, {1, 0});
    Value* counts = b.apply(op::Cumulative{}, {merge_axes(b, b.cast(by_output, DType::kI64), 0, 2)});
    kernel = b.transpose(b.reshape(b.gather(kernel, b.sub(counts, 1), 0), by_output->shape()), {1, 0});
  }
  Value* y = b.matmul(merge_axes(b, x, 1, rank + 1), masked(b, b.reshape(kernel, pattern->shape()), pattern));
  return split_axis(b, y, 1, results);
}

Results locally_connected(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const op::Window window = window_over(call, call.to_channels_last(x), call["kernel_size"].integers());
  Value* y = call["implementation"].integer(1) == 1 ? connect_patches(b, call, x, window)
                                                    : connect_densely(b, call, x, window);
  // The bias is stored channels last, and Keras reshapes it rather than transposing it.
  if (Value* bias = call.weight("bias")) y = b.add(y, b.reshape(bias, sizes_between(y, 1, y->rank())));
  return call.activate(b, y);
}

// The subclasses of early versions also save the options of their base class.
constexpr std::string_view kOptions =
    "inputs filters kernel_size strides padding data_format dilation_rate groups depth_multiplier output_padding "
    "activation use_bias rank implementation";

constexpr auto kLayers = std::to_array<Definition>({
    {"Conv1D Conv2D Conv3D", conv, kOptions, kDropsMask, kernel_and_bias},
    {"Conv1DTranspose Conv2DTranspose Conv3DTranspose", conv_transpose, kOptions, kDropsMask, kernel_and_bias},
    {"DepthwiseConv1D DepthwiseConv2D", depthwise_conv, kOptions, kDropsMask, kernel_and_bias},
    {"SeparableConv1D SeparableConv2D", separable_conv, kOptions, kDropsMask, separable_weights},
    {"LocallyConnected1D LocallyConnected2D", locally_connected, kOptions, kDropsMask, kernel_and_bias},
});

}  // namespace

Ints spatial_list(const Call& call, std::string_view name, size_t rank) {
  Ints values = call[name].integers(rank);
  if (values.size() == 1) values.resize(rank, values[0]);
  if (values.size() != rank + 2) return values;
  const auto first = values.begin() + (call.channels_first() ? 2 : 1);
  return {first, first + static_cast<int64_t>(rank)};
}

op::Window window_over(const Call& call, const Value* x, const Ints& kernel, const Ints& default_strides) {
  const Ints strides = call["strides"].is_none() ? default_strides : spatial_list(call, "strides", kernel.size());
  op::Window window = make_window(kernel, strides, spatial_list(call, "dilation_rate", kernel.size()));
  const Shape sizes = spatial_sizes(x, window);
  const Padding padding = padding_of(call);
  if (padding == Padding::kSame) pad_same(window, sizes, OddPixel::kAfter);
  if (padding == Padding::kCausal && !kernel.empty()) window.pad_before[0] = reach(window, 0) - 1;
  return window;
}

Value* filter_of(Builder& b, const Call& call, Value* kernel) {
  const int64_t rank = kernel->rank();
  // Theano convolved, where the other back ends correlate. Its depthwise layers made up for that themselves.
  const std::string& kind = call.layer().kind;
  const bool is_mirrored =
      call.writer().backend == "theano" && !kind.starts_with("Depthwise") && !kind.starts_with("Separable");
  for (int64_t axis = 0; is_mirrored && axis < rank - 2; ++axis) kernel = flip(b, kernel, axis);
  Ints order = iota(0, rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return b.transpose(kernel, order);
}

Value* convolve(Builder& b, const Call& call, Value* x, Value* kernel, int64_t groups) {
  return b.apply(op::Conv{window_over(call, x, kernel_sizes(kernel)), groups}, {x, filter_of(b, call, kernel)});
}

Value* convolve_depthwise(Builder& b, const Call& call, Value* x, Value* kernel) {
  Value* grouped = b.unsqueeze(merge_axes(b, kernel, kernel->rank() - 2, kernel->rank()), {-2});
  return convolve(b, call, x, grouped, kernel->size(-2).value());
}

/// TensorFlow is told the result's size, and undoes the convolution that would take that to the input's.
Value* convolve_transposed(Builder& b, const Call& call, Value* x, Value* kernel) {
  op::Window window = window_over(call, x, kernel_sizes(kernel));
  const Ints extra = spatial_list(call, "output_padding", window.kernel.size());
  if (!extra.empty() && extra.size() != window.kernel.size()) throw invalid("output_padding has the wrong length");
  const bool is_same = padding_of(call) == Padding::kSame;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const Dim span = reach(window, axis);
    const Dim stride = window.strides[axis];
    // What the last pixel of the input gives to the result.
    const Dim tail = extra.empty() ? (is_same ? stride : max(span, stride))
                                   : (is_same ? span - floor_div(span, 2) * 2 : span) + extra[axis];
    window.pad_before[axis] = is_same ? floor_div(max(span - tail, 0), 2) : 0;
    window.pad_after[axis] = span - tail - window.pad_before[axis];
  }
  return b.apply(op::ConvTranspose{window}, {x, filter_of(b, call, kernel)});
}

Definitions convolution_layers() { return kLayers; }

}  // namespace stretto::keras
