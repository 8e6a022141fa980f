// Convolution and pooling.
#include <algorithm>
#include <array>

#include "formats/fixed_list.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/warping.h"
#include "ir/composites/windows.h"

namespace stretto::onnx {
namespace {

enum class AutoPad { kNone, kValid, kSameUpper, kSameLower };

AutoPad auto_pad(const Call& node) {
  using enum AutoPad;
  return node.choice<AutoPad>(
      "auto_pad",
      {{"NOTSET", kNone}, {"", kNone}, {"VALID", kValid}, {"SAME_UPPER", kSameUpper}, {"SAME_LOWER", kSameLower}});
}

bool is_same(AutoPad mode) { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }
OddPixel odd_pixel(AutoPad mode) { return mode == AutoPad::kSameUpper ? OddPixel::kAfter : OddPixel::kBefore; }

/// With the padding that the node lists.
op::Window listed_window(const Call& node, Ints kernel) {
  op::Window window =
      make_window(std::move(kernel), node.integers("strides", Ints()), node.integers("dilations", Ints()));
  const Ints pads = node.integers("pads", Ints());
  const auto rank = std::ssize(window.kernel);
  if (pads.empty() || auto_pad(node) != AutoPad::kNone) return window;
  if (std::ssize(pads) != 2 * rank) throw invalid("expected {} pads, got {}", 2 * rank, to_string(pads));
  window.pad_before.assign(pads.begin(), pads.begin() + rank);
  window.pad_after.assign(pads.begin() + rank, pads.end());
  return window;
}

op::Window window_over(const Call& node, const Value* x, Ints kernel) {
  op::Window window = listed_window(node, std::move(kernel));
  const Shape sizes = spatial_sizes(x, window);
  if (const AutoPad mode = auto_pad(node); is_same(mode)) pad_same(window, sizes, odd_pixel(mode));
  return window;
}

Ints kernel_of(Builder& b, const Call& node, const Value* weights) {
  if (node.has("kernel_shape")) return node.integers("kernel_shape");
  Ints kernel;
  for (const Dim& size : sizes_between(weights, 2, weights->rank()))
    kernel.push_back(b.assume_constant(size, "the kernel size"));
  return kernel;
}

Items conv(Builder& b, const Call& node) {
  return b.to_channels_first(convolve(b, node, b.to_channels_last(node.input(0)), node.input(1), node.optional(2)));
}

Items conv_transpose(Builder& b, const Call& node) {
  Value* x = b.to_channels_last(node.input(0));
  op::Window window = listed_window(node, kernel_of(b, node, node.input(1)));
  const Shape sizes = spatial_sizes(x, window);
  const Ints extra = node.integers("output_padding", Ints(sizes.size(), 0));
  Ints wanted = node.integers("output_shape", Ints());
  if (wanted.size() == sizes.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != sizes.size() || (!wanted.empty() && wanted.size() != sizes.size())) {
    throw invalid("output_padding and output_shape must have an entry for each of {} spatial axes", sizes.size());
  }
  const AutoPad mode = auto_pad(node);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!wanted.empty() || is_same(mode)) {
      const Dim full = (sizes[axis] - 1) * window.strides[axis] + reach(window, axis) + extra[axis];
      const Dim excess = full - (wanted.empty() ? sizes[axis] * window.strides[axis] : wanted[axis]);
      // A result that is too short is lengthened at its end alone.
      split_padding(window, axis, max(excess, 0), odd_pixel(mode));
      window.pad_after[axis] = excess - window.pad_before[axis];
    }
    window.pad_after[axis] = window.pad_after[axis] - extra[axis];
  }
  return b.to_channels_first(
      b.apply(op::ConvTranspose{window, node.integer("group", 1)}, {x, node.input(1), node.optional(2)}));
}

Items deform_conv(Builder& b, const Call& node) {
  const op::Window window = listed_window(node, kernel_of(b, node, node.input(1)));
  const Deformation deformation{node.input(2), node.optional(4), node.integer("offset_group", 1)};
  Value* y = deformable_conv(b, node.input(0), node.input(1), window, node.integer("group", 1), deformation);
  if (Value* bias = node.optional(3)) y = b.add(y, align_to_axis(b, widen(b, bias), 1, y->rank()));
  return b.cast(y, node.input(0)->dtype());
}

Items causal_conv(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const op::Window window = make_window(kernel_of(b, node, node.input(1)), {}, {node.integer("dilation", 1)});
  const Dim history = reach(window, 0) - 1;
  Value* padded = node.optional(3) != nullptr ? b.concat({node.input(3), x}, 2) : pad_axis(b, x, 2, history, 0);
  const auto activation = node.choice<op::UnaryFn>(
      "activation", {{"none", op::UnaryFn::kIdentity}, {"silu", op::UnaryFn::kSilu}, {"swish", op::UnaryFn::kSilu}});
  const op::Conv depthwise{window, b.assume_constant(node.input(1)->size(0), "the number of channels"), {activation}};
  Value* y =
      x->size(2) == 0
          ? x
          : b.to_channels_first(b.apply(depthwise, {b.to_channels_last(padded), node.input(1), node.optional(2)}));
  return {y, b.slice(padded, 2, x->size(2), history)};
}

Items col2im(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const Shape sizes = b.read_sizes(node.input(1), true);
  const op::Window window = listed_window(node, fixed_list(b, node.input(2), "the block shape").to_vector<int64_t>());
  const int64_t taps = product(window.kernel);
  Value* patches = b.transpose(split_axis(b, x, 1, {floor_div(x->size(1), taps), taps}), {0, 3, 2, 1});
  return b.to_channels_first(fold(b, patches, window, sizes));
}

// ---- Pooling ----

op::Pool pool_over(const Call& node, const Value* x, op::PoolFn fn) {
  op::Pool pool{fn, window_over(node, x, node.integers("kernel_shape"))};
  if (node.flag("count_include_pad")) {
    pool.counted_before = pool.window.pad_before;
    pool.counted_after = pool.window.pad_after;
  }
  if (node.flag("ceil_mode") && !is_same(auto_pad(node))) round_places_up(pool.window);
  return pool;
}

Items average_pool(Builder& b, const Call& node) {
  Value* x = b.to_channels_last(node.input(0));
  return b.to_channels_first(b.apply(pool_over(node, x, op::PoolFn::kAverage), {x}));
}

Items max_pool(Builder& b, const Call& node) {
  Value* x = b.to_channels_last(node.input(0));
  const op::Pool pool = pool_over(node, x, op::PoolFn::kMax);
  Value* y = b.apply(pool, {x});
  if (!node.wants(1)) return b.to_channels_first(y);

  Shape sizes = spatial_sizes(x, pool.window);
  const Dim pixels = product(sizes);
  Value* index = b.to_channels_first(max_pool_positions(b, x, y, pool.window));
  if (node.flag("storage_order")) {
    Ints reversed = iota(0, std::ssize(sizes));
    std::ranges::reverse(reversed);
    Value* column_major = b.transpose(b.reshape(b.iota(pixels), permute(sizes, reversed)), reversed);
    index = b.gather(b.reshape(column_major, {pixels}), index, 0);
  }
  // Indices count through the whole tensor.
  Value* planes = split_axis(b, positions(b, x->size(0) * x->size(-1), 1, x->rank()), 0, {x->size(0), x->size(-1)});
  return {b.to_channels_first(y), b.add(index, b.mul(planes, b.size(pixels)))};
}

Items lp_pool(Builder& b, const Call& node) {
  Value* x = b.to_channels_last(widen(b, node.input(0)));
  op::Pool mean = pool_over(node, x, op::PoolFn::kAverage);
  mean.counted_before = mean.window.pad_before;
  mean.counted_after = mean.window.pad_after;
  const auto sum = [&](Value* y) {
    return b.mul(b.apply(mean, {y}), static_cast<double>(product(mean.window.kernel)));
  };
  Value* y = p_norm(b, x, static_cast<double>(node.integer("p", 2)), sum);
  return b.cast(b.to_channels_first(y), node.input(0)->dtype());
}

Value* reduce_pixels(Builder& b, op::ReduceFn fn, Value* x) {
  return b.to_channels_first(b.reduce(fn, b.to_channels_last(x), iota(1, x->rank() - 1)));
}

template <op::ReduceFn Fn>
Items global_pool(Builder& b, const Call& node) {
  return reduce_pixels(b, Fn, node.input(0));
}

Items global_lp_pool(Builder& b, const Call& node) {
  const auto sum = [&](Value* y) { return reduce_pixels(b, op::ReduceFn::kSum, y); };
  Value* x = node.input(0);
  return b.cast(p_norm(b, widen(b, x), static_cast<double>(node.integer("p", 2)), sum), x->dtype());
}

Items max_unpool(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const op::Window window = listed_window(node, node.integers("kernel_shape"));
  const Shape places = spatial_sizes(b.to_channels_last(x), window);
  Shape shape = sizes_between(x, 0, 2);
  for (size_t axis = 0; axis < places.size(); ++axis) {
    shape.push_back((places[axis] - 1) * window.strides[axis] + window.kernel[axis] - window.pad_before[axis] -
                    window.pad_after[axis]);
  }
  if (node.optional(2) != nullptr) {
    const Shape implied = std::exchange(shape, b.read_sizes(node.input(2), true));
    // Indices from a MaxPool count through the given shape. For others, ONNX has meant either shape.
    if (!node.input(1)->name().empty() &&
        b.assume_constant(is_equal(product(shape), product(implied)), "output_shape") == 0) {
      throw unsupported("with indices that are a model's input, an output_shape other than {} is ambiguous",
                        to_string(implied));
    }
  }
  const auto flat = [&](Value* y) { return merge_axes(b, y, 0, y->rank()); };
  Value* zeros = b.full(x->dtype(), {product(shape)}, 0);
  return b.reshape(b.apply(op::ScatterElements{}, {zeros, flat(node.input(1)), flat(x)}), shape);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool},
    {"CausalConvWithState", causal_conv},
    {"Col2Im", col2im},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"DeformConv", deform_conv},
    {"GlobalAveragePool", global_pool<op::ReduceFn::kMean>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_pool<op::ReduceFn::kMax>},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
});

}  // namespace

op::Conv convolution_of(Builder& b, const Call& node, Value* x, Value* weights) {
  return {window_over(node, x, kernel_of(b, node, weights)), node.integer("group", 1)};
}

Value* convolve(Builder& b, const Call& node, Value* x, Value* weights, Value* bias) {
  return b.apply(convolution_of(b, node, x, weights), {x, weights, bias});
}

Operators window_operators() { return kOperators; }

}  // namespace stretto::onnx
