// Convolution and its transpose.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::torch {
namespace {

op::Window window_of(Builder& b, const Call& c) {
  const Value* weights = c.value("weight");
  Ints kernel;
  for (const Dim& size : sizes_between(weights, 2, weights->rank()))
    kernel.push_back(b.assume_constant(size, "the kernel size"));
  const size_t rank = kernel.size();
  op::Window window =
      make_window(std::move(kernel), per_axis(c.integers("stride"), rank), per_axis(c.integers("dilation"), rank));
  if (!c.item("padding").is<std::string>()) {
    window.pad_before = window.pad_after = paddings(c, window);
  } else if (c.choice<bool>("padding", {{"valid", false}, {"same", true}})) {
    for (size_t axis = 0; axis < rank; ++axis) split_padding(window, axis, reach(window, axis) - 1, OddPixel::kAfter);
  }
  return window;
}

Value* slide(Builder& b, const Call& c, const Op& op, const op::Window& window) {
  Value* image = to_image(b, c.value(0), std::ssize(window.kernel));
  return from_image(b, b.apply(op, {image, c.value("weight"), c.optional("bias")}), c.value(0));
}

Result forward(Builder& b, const Call& c) {
  const op::Window window = window_of(b, c);
  return slide(b, c, op::Conv{window, c.integer("groups")}, window);
}

Result transposed(Builder& b, const Call& c) {
  op::Window window = window_of(b, c);
  const Ints extra = per_axis(c.integers("output_padding"), window.kernel.size());
  if (extra.size() != window.kernel.size())
    throw invalid("the output_padding {} does not suit the kernel", to_string(extra));
  for (size_t axis = 0; axis < extra.size(); ++axis) window.pad_after[axis] = window.pad_after[axis] - extra[axis];
  return slide(b, c, op::ConvTranspose{window, c.integer("groups")}, window);
}

Result either(Builder& b, const Call& c) { return c.flag("transposed") ? transposed(b, c) : forward(b, c); }

/// Over [time, batch, channels], with weights [kernel, in, out].
Result time_first(Builder& b, const Call& c) {
  Value* weights = b.transpose(c.value("weight"), {2, 1, 0});
  op::Window window = make_window({b.assume_constant(weights->size(2), "the kernel size")});
  window.pad_before = window.pad_after = {c.size("pad")};
  Value* y = b.apply(op::Conv{window}, {b.transpose(c.value(0), {1, 0, 2}), weights, c.value("bias")});
  return b.transpose(y, {1, 0, 2});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"conv1d|conv2d|conv3d(Tensor input, Tensor weight, Tensor? bias=None, int[1] stride=1, int[1] padding=0, "
     "int[1] dilation=1, int groups=1)",
     forward},
    {"conv1d|conv2d|conv3d|_convolution_mode(Tensor input, Tensor weight, Tensor? bias=None, int[1] stride=1, "
     "str padding='valid', int[1] dilation=1, int groups=1)",
     forward},
    {"conv_transpose1d|conv_transpose2d|conv_transpose3d(Tensor input, Tensor weight, Tensor? bias=None, "
     "int[1] stride=1, int[1] padding=0, int[1] output_padding=0, int groups=1, int[1] dilation=1)",
     transposed},
    {"convolution|_convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
     "bool transposed, int[] output_padding, int groups, bool benchmark=False, bool deterministic=False, "
     "bool cudnn_enabled=True, bool allow_tf32=True)",
     either},
    {"conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0)", time_first},
});

}  // namespace

Operators convolution_operators() { return kOperators; }

}  // namespace stretto::torch
