// Convolutions, whose filters are [kernel..., inputs, outputs], and their transposes, which are written as gradients.
#include <algorithm>
#include <array>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::tensorflow {
namespace {

enum class Padding { kValid, kSame, kExplicit };

Ints kernel_of(Builder& b, const Value* filter) {
  Ints kernel;
  for (const Dim& size : sizes_between(filter, 0, filter->rank() - 2)) {
    kernel.push_back(b.assume_constant(size, "the size of a kernel"));
  }
  return kernel;
}

/// [kernel..., a, b] -> [b, a, kernel...].
Value* to_weights(Builder& b, Value* filter) { return b.move_axis(b.move_axis(filter, -2, 0), -1, 0); }

/// A filter with fewer channels than the image means groups. Channels that only a run can tell are taken to be one.
int64_t group_count(Builder& b, const Dim& channels, const Dim& per_group) {
  const bool example_tells = channels.symbol_name() != nullptr && b.specialization() &&
                             b.specialization()->bindings.contains(*channels.symbol_name());
  if (!per_group.is_constant() || per_group == 0 || !(channels.is_constant() || example_tells)) return 1;
  return std::max<int64_t>(b.assume_constant(channels, "the number of channels") / per_group.value(), 1);
}

op::Window window_over(Builder& b, const Call& node, const Shape& sizes, const Value* filter) {
  return padded_window(node, sizes, kernel_of(b, filter), node.integers("strides"), node.integers("dilations"));
}

bool is_depthwise(const Call& node) { return node.kind().find("Depthwise") != std::string::npos; }

/// A depthwise filter, [kernel..., channels, multiplier], as an ordinary one with a group for each channel.
std::pair<Value*, int64_t> with_groups(Builder& b, const Call& node, Value* filter, const Dim& channels) {
  if (!is_depthwise(node)) return {filter, group_count(b, channels, filter->size(-2))};
  return {b.unsqueeze(merge_axes(b, filter, filter->rank() - 2, filter->rank()), {-2}),
          b.assume_constant(filter->size(-2), "the number of channels")};
}

/// x and the result are channels last.
Value* convolve(Builder& b, const Call& node, Value* x, Value* given) {
  const auto [filter, groups] = with_groups(b, node, given, x->size(-1));
  const op::Window window = window_over(b, node, sizes_between(x, 1, x->rank() - 1), filter);
  return b.apply(op::Conv{window, groups}, {x, to_weights(b, filter)});
}

Items convolution(Builder& b, const Call& node) {
  if (node.integer("batch_dims", 1) != 1)
    throw unsupported("batch_dims = {} is not supported", node.integer("batch_dims"));
  return node.to_own_layout(
      apply_fused(b, node, convolve(b, node, node.to_channels_last(node.input(0)), node.input(1))));
}

Items mirrored_convolution(Builder& b, const Call& node) {
  return convolve(b, node, mirror_pad(b, node, node.input(0), node.sizes(1)), node.input(2));
}

Items resized_convolution(Builder& b, const Call& node) {
  Value* x = node.input(0, 4);
  op::Resize resize{joined(joined({x->size(0)}, node.sizes(1)), {x->size(3)}), op::Interpolation::kLinear,
                    node.flag("resize_align_corners") ? op::Coordinates::kAlignCorners : op::Coordinates::kAsymmetric};
  return convolve(b, node, mirror_pad(b, node, b.apply(std::move(resize), {x}), node.sizes(2)), node.input(3));
}

/// Input 0 gives the result's shape, or only its spatial sizes.
Items transposed_convolution(Builder& b, const Call& node) {
  Value* x = node.to_channels_last(node.input(2));
  const int64_t rank = x->rank() - 2;
  Shape sizes = node.sizes(0);
  Dim channels = node.input(1)->size(-2);
  if (rank > 0 && std::ssize(sizes) == rank + 2) {
    if (node.is_channels_first()) std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
    channels = sizes.back();
    sizes = Shape(sizes.begin() + 1, sizes.end() - 1);
  }
  const auto [filter, groups] = with_groups(b, node, node.input(1), channels);
  op::Window window = window_over(b, node, sizes, filter);
  const Shape places = spatial_sizes(x, window);
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.pad_after[axis] =
        (places[axis] - 1) * window.strides[axis] + reach(window, axis) - window.pad_before[axis] - sizes[axis];
  }
  return node.to_own_layout(b.apply(op::ConvTranspose{window, groups}, {x, to_weights(b, filter)}));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Conv", convolution},
    {"Conv2D", convolution},
    {"Conv2DBackpropInput", transposed_convolution},
    {"Conv3D", convolution},
    {"Conv3DBackpropInputV2", transposed_convolution},
    {"DepthwiseConv2dNative", convolution},
    {"DepthwiseConv2dNativeBackpropInput", transposed_convolution},
    {"FusedPadConv2D", mirrored_convolution},
    {"FusedResizeAndPadConv2D", resized_convolution},
    {"_FusedConv2D", convolution},
    {"_FusedConv3D", convolution},
    {"_FusedDepthwiseConv2dNative", convolution},
});

}  // namespace

Ints spatial_entries(const Call& node, const Ints& list, size_t count) {
  if (list.empty()) return list;
  if (list.size() != count + 2)
    throw invalid("the list {} does not suit images of rank {}", to_string(list), count + 2);
  const size_t first = node.is_channels_first() ? 2 : 1;
  if (list[0] != 1 || list[first == 2 ? 1 : count + 1] != 1) {
    throw unsupported("a window that moves across the batch or the channels, as {} says, is not supported",
                      to_string(list));
  }
  const IntSpan entries = IntSpan(list).subspan(first, count);
  return {entries.begin(), entries.end()};
}

op::Window padded_window(const Call& node, const Shape& sizes, Ints kernel, const Ints& strides,
                         const Ints& dilations) {
  const size_t rank = sizes.size();
  if (kernel.size() != rank)
    throw invalid("the kernel {} does not suit images of size {}", to_string(kernel), to_string(sizes));
  op::Window window =
      make_window(std::move(kernel), spatial_entries(node, strides, rank), spatial_entries(node, dilations, rank));
  const auto padding = node.choice<Padding>(
      "padding", {{"VALID", Padding::kValid}, {"SAME", Padding::kSame}, {"EXPLICIT", Padding::kExplicit}});
  if (padding == Padding::kSame) pad_same(window, sizes, OddPixel::kAfter);
  if (padding != Padding::kExplicit) return window;
  const Ints pairs = node.integers("explicit_paddings");
  if (pairs.size() != 2 * (rank + 2)) throw invalid("explicit_paddings must have two entries for each axis");
  for (size_t axis = 0, first = node.is_channels_first() ? 2 : 1; axis < rank; ++axis) {
    window.pad_before[axis] = pairs[2 * (first + axis)];
    window.pad_after[axis] = pairs[(2 * (first + axis)) + 1];
  }
  return window;
}

Operators convolution_operators() { return kOperators; }

}  // namespace stretto::tensorflow
