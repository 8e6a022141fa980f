// Convolutions, and what they share with pooling: layouts and windows.
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/shapes.h"
#include "ir/composites/warping.h"
#include "ir/composites/windows.h"

namespace stretto::paddle {
namespace {

/// `amounts` has one for each axis, or a pair for each.
void set_padding(op::Window& window, const Ints& amounts) {
  const size_t rank = window.kernel.size();
  if (amounts.empty()) return;
  if (amounts.size() != rank && amounts.size() != 2 * rank) {
    throw invalid("the paddings {} do not suit {} spatial axes", to_string(amounts), rank);
  }
  const size_t each = amounts.size() / rank;
  for (size_t axis = 0; axis < rank; ++axis) {
    window.pad_before[axis] = amounts[each * axis];
    window.pad_after[axis] = amounts[(each * axis) + each - 1];
  }
}

op::Window filter_window(Builder& b, const Call& c, const Value* x) {
  const Value* filter = c.input("Filter");
  Ints kernel;
  for (const Dim& size : sizes_between(filter, 2, filter->rank())) {
    kernel.push_back(b.assume_constant(size, "the kernel size"));
  }
  return window_over(c, x, std::move(kernel));
}

Items conv(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("Input"));
  const op::Conv node{filter_window(b, c, x), c.integer("groups", 1)};
  return from_image(b, c, b.apply(node, {x, c.input("Filter"), c.optional("Bias")}));
}

Items conv_transpose(Builder& b, const Call& c) {
  Value* x = to_image(b, c, c.input("Input"));
  op::Window window = filter_window(b, c, x);
  const Shape sizes = spatial_sizes(x, window);
  const Shape wanted = c.sizes("output_size", true);
  Ints extra = c.integers("output_padding");
  if (extra.empty()) extra.resize(sizes.size());
  if (extra.size() != sizes.size()) {
    throw invalid("the output_padding {} does not suit {} spatial axes", to_string(extra), sizes.size());
  }
  if (!wanted.empty() && wanted.size() != sizes.size()) {
    throw invalid("the output_size {} does not suit {} spatial axes", to_string(wanted), sizes.size());
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim uncut = (sizes[axis] - 1) * window.strides[axis] + reach(window, axis);
    window.pad_after[axis] =
        wanted.empty() ? window.pad_after[axis] - extra[axis] : uncut - window.pad_before[axis] - wanted[axis];
  }
  const op::ConvTranspose node{window, c.integer("groups", 1)};
  return from_image(b, c, b.apply(node, {x, c.input("Filter"), c.optional("Bias")}));
}

Items deformable(Builder& b, const Call& c) {
  Value* x = c.input("Input");
  const Deformation deformation{c.input("Offset"), c.optional("Mask"), c.integer("deformable_groups", 1)};
  const op::Window window = filter_window(b, c, b.to_channels_last(x));
  return b.cast(deformable_conv(b, x, c.input("Filter"), window, c.integer("groups", 1), deformation), x->dtype());
}

/// [N, C, H, W] -> [N, places..., C * taps]. Here the paddings are the two before, and then the two after.
Value* patches(Builder& b, const Call& c, Key kernel) {
  op::Window window = make_window(c.integers(kernel), c.integers("strides"), c.integers("dilations"));
  Shape amounts = c.sizes("paddings");
  if (amounts.size() == 2) amounts = joined(amounts, amounts);
  if (amounts.empty()) amounts = Shape(4, 0);
  if (amounts.size() != 4) throw invalid("the paddings {} do not suit 2 spatial axes", to_string(amounts));
  window.pad_before = {amounts[0], amounts[1]};
  window.pad_after = {amounts[2], amounts[3]};
  if (window.kernel.size() != 2) throw invalid("the kernel {} must have two sizes", to_string(window.kernel));
  return merge_axes(b, b.move_axis(unfold(b, b.to_channels_last(c.input("X")), window, nullptr), 4, 3), 3, 5);
}

Items unfold_image(Builder& b, const Call& c) {
  return b.to_channels_first(merge_axes(b, patches(b, c, "kernel_sizes"), 1, 3));
}

/// Each image becomes a sequence of its patches.
Items image_to_sequence(Builder& b, const Call& c) {
  if (c.has("Y")) throw unsupported("images of differing real sizes (the input \"Y\") are not supported");
  Value* y = patches(b, c, "kernels");
  return {Dense(merge_axes(b, y, 0, 3), b.mul(b.iota(y->size(0) + 1), b.size(y->size(1) * y->size(2))))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"conv2d conv3d depthwise_conv2d", "conv2d conv3d depthwise_conv2d depthwise_conv2d_bias depthwise_conv3d_bias",
     "Input Filter Bias -> Output", conv},
    {"conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
     "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", "Input Filter output_size -> Output",
     conv_transpose},
    {"", "conv2d_transpose_bias", "Input Filter Bias output_size -> Output", conv_transpose},
    {"deformable_conv deformable_conv_v1", "deformable_conv", "Input Offset Filter Mask -> Output", deformable},
    {"im2sequence", "im2sequence", "X Y -> Out", image_to_sequence, LodUse::kMakes},
    {"unfold", "unfold", "X -> Y", unfold_image},
});

}  // namespace

bool is_channels_last(const Call& c) { return c.text("data_layout|data_format", "NCHW").ends_with('C'); }

Value* to_image(Builder& b, const Call& c, Value* x) { return is_channels_last(c) ? x : b.to_channels_last(x); }

Value* from_image(Builder& b, const Call& c, Value* x) { return is_channels_last(c) ? x : b.to_channels_first(x); }

op::Window window_over(const Call& c, const Value* x, Ints kernel) {
  enum class Padding { kListed, kSame, kNone };
  const auto padding = c.choice<Padding>(
      "padding_algorithm", {{"EXPLICIT", Padding::kListed}, {"SAME", Padding::kSame}, {"VALID", Padding::kNone}});
  // Paddle ignores the dilations of a window that it pads by itself.
  op::Window window = make_window(std::move(kernel), c.integers("strides"),
                                  padding == Padding::kSame ? Ints() : c.integers("dilations"));
  const Shape sizes = spatial_sizes(x, window);
  if (padding == Padding::kSame) pad_same(window, sizes, OddPixel::kAfter);
  if (padding == Padding::kListed) set_padding(window, c.integers("paddings"));
  return window;
}

Operators convolution_operators() { return kOperators; }

}  // namespace stretto::paddle
