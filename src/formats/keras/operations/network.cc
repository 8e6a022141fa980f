// The functional forms of layers, which take their weights as arguments.
#include <array>

#include "formats/keras/operations/forwarding.h"
#include "formats/keras/shared.h"
#include "ir/composites/attention.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::keras {
namespace {

/// In the type of the first argument. Null if it is None.
Value* parameter(Builder& b, const Call& call, std::string_view name) {
  Value* given = call.optional(name);
  return given != nullptr ? b.cast(given, call.dtype()) : nullptr;
}

Value* plain_convolution(Builder& b, const Call& call, Value* x, Value* kernel) {
  const int64_t channels = b.assume_constant(x->size(-1), "the number of channels");
  return convolve(b, call, x, kernel, channels / std::max<int64_t>(kernel->size(-2).value(), 1));
}

template <Value* (*Convolve)(Builder&, const Call&, Value*, Value*)>
Results convolution(Builder& b, const Call& call) {
  Value* x = call.to_channels_last(call.real_input());
  return call.from_channels_last(Convolve(b, call, x, call.real_input(1)));
}

Results batch_normalization(Builder& b, const Call& call) {
  Value* x = call.real_input();
  // TensorFlow's takes no axis, and just broadcasts.
  const auto spread = [&](std::string_view name) {
    Value* given = parameter(b, call, name);
    return call["axis"].is_none() ? given : spread_over(b, given, x, sorted_axes(call["axis"], x->rank()));
  };
  if (call["mean"].is_none() || call["variance"].is_none()) throw invalid("it is given no statistics");
  return batch_norm(b, x, {spread("mean"), spread("variance")}, spread("scale"), spread("offset"),
                    static_cast<float>(call["epsilon"].real()));
}

template <bool Centers>
Results layer_normalization(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const op::LayerNorm norm{static_cast<float>(call["epsilon"].real(kEpsilon)), Centers};
  return normalize_axes(b, norm, x, sorted_axes(call["axis"], x->rank()), parameter(b, call, "gamma"),
                        parameter(b, call, "beta"));
}

Results dot_product_attention(Builder& b, const Call& call) {
  const Values x = call.operands(3);
  ScoreBias bias(b, x[0]->dtype());
  bias.add(call.optional("bias"));
  Value* allowed = call["mask"].is_none() ? nullptr : b.cast(call.tensor(call["mask"]), DType::kBool);
  if (call["is_causal"].flag()) {
    Value* earlier = b.less_equal(diagonal_offsets(b, x[0]->size(1), x[1]->size(1)), 0);
    allowed = allowed != nullptr ? b.binary(op::BinaryFn::kAnd, allowed, earlier) : earlier;
  }
  if (allowed != nullptr) bias.allow(allowed, x[0]->dtype() == DType::kF16 ? -3e4 : -1e30);
  AttentionOptions options{.bias = bias.total()};
  if (!call["scale"].is_none()) options.scale = static_cast<float>(call["scale"].real());
  return attend(b, x[0], swap_heads(b, x[1]), swap_heads(b, x[2]), options);
}

// ---- Images ----

Results resize(Builder& b, const Call& call) {
  if (call.layer().config["function"] == "compat.v1.image.resize") {
    const std::string kind = call.choice<std::string>("interpolation", {{"bilinear", "ResizeBilinear"},
                                                                        {"nearest", "ResizeNearestNeighbor"},
                                                                        {"bicubic", "ResizeBicubic"},
                                                                        {"area", "ResizeArea"}});
    return forward_call(b, call, kind, {call.input(), call.input(1)}, 2);
  }
  Value* x = call.input();
  Value* y =
      on_images(b, call, x, [&](Value* images) { return resize_as_asked(b, call, images, call.sizes(call.at(1))); });
  return call.since(kKeras3) && is_float(x->dtype()) ? b.cast(y, x->dtype()) : y;
}

Results to_grayscale(Builder& b, const Call& call) {
  Value* x = call.input();
  if (!is_float(x->dtype())) throw unsupported("it is given integers");
  Value* weights = b.constant(Tensor::of<double>(x->dtype(), {3, 1}, {0.2989, 0.5870, 0.1140}));
  return on_images(b, call, x, [&](Value* images) { return b.matmul(images, weights); });
}

Results extract_patches(Builder& b, const Call& call) {
  return on_images(b, call, call.input(), [&](Value* x) {
    const Ints sizes = call["size"].integers(2);
    return merge_axes(b, unfold(b, x, window_over(call, x, sizes, sizes), nullptr), 3, 5);
  });
}

constexpr std::string_view kConvolution =
    "x kernel|filters|filter strides padding data_format dilation_rate|dilations use_cudnn_on_gpu";
constexpr std::string_view kPooling = "x pool_size|ksize strides padding data_format";

constexpr auto kOperations = std::to_array<Definition>({
    {"Conv nn.conv2d nn.convolution", convolution<plain_convolution>, kConvolution},
    {"DepthwiseConv nn.depthwise_conv2d", convolution<convolve_depthwise>, kConvolution},
    {"ConvTranspose", convolution<convolve_transposed>,
     "x kernel strides padding output_padding data_format dilation_rate"},
    {"MaxPool nn.max_pool nn.max_pool2d", max_pool, kPooling},
    {"AveragePool nn.avg_pool nn.avg_pool2d", average_pool, kPooling},
    {"AdaptiveMaxPool", adaptive_max_pool, "x output_size data_format"},
    {"AdaptiveAveragePool", adaptive_average_pool, "x output_size data_format"},
    {"BatchNorm nn.batch_normalization", batch_normalization,
     "x mean variance offset scale axis epsilon|variance_epsilon=0.001"},
    {"LayerNorm", layer_normalization<true>, "x gamma beta axis=-1 epsilon"},
    {"RMSNorm", layer_normalization<false>, "x gamma|scale axis=-1 epsilon"},
    {"DotProductAttention", dot_product_attention, "query key value bias mask scale is_causal flash_attention"},
    {"Resize image.resize", resize,
     "images size interpolation|method antialias align_corners crop_to_aspect_ratio pad_to_aspect_ratio fill_mode "
     "fill_value data_format"},
    {"RGBToGrayscale image.rgb_to_grayscale", to_grayscale, "images data_format"},
    {"ExtractPatches", extract_patches, "images size strides dilation_rate padding data_format"},
});

}  // namespace

Definitions network_operations() { return kOperations; }

}  // namespace stretto::keras
