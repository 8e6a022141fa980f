#include "backends/onednn/module/descriptors.h"

#include <algorithm>
#include <array>

namespace stretto::onednn {
namespace {

using dnnl::algorithm;
using dnnl::memory;

memory::data_type data_type(DType dtype) {
  using enum memory::data_type;
  return dtype == DType::kBF16 ? bf16 : dtype == DType::kI8 ? s8 : dtype == DType::kU8 ? u8 : f32;
}

memory::desc dense(const Ints& shape, DType dtype) { return {shape, data_type(dtype), dense_strides(shape)}; }

/// oneDNN lists the channels second, wherever they lie in memory. A matrix is unchanged.
memory::desc channels_last(Ints shape, DType dtype) {
  using enum memory::format_tag;
  constexpr std::array kTags{nc, nwc, nhwc, ndhwc};
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return {shape, data_type(dtype), kTags.at(shape.size() - 2)};
}

memory::desc weights_of(const op::MatMul& op, const Ints& shape, DType dtype) {
  return op.transpose_b ? dense(shape, dtype).permute_axes({1, 0}) : dense(shape, dtype);
}

memory::desc weights_of(const op::Conv& op, Ints shape, DType dtype) {
  if (op.groups > 1) {
    shape[0] /= op.groups;
    shape.insert(shape.begin(), op.groups);
  }
  return dense(shape, dtype);
}

/// The bits of the weights' axes that count the outputs.
int outputs_mask(const Problem& problem) {
  const auto* conv = std::get_if<op::Conv>(&problem.op);
  return conv == nullptr ? 0b10 : conv->groups > 1 ? 0b11 : 0b01;
}

struct Eltwise {
  algorithm kind;
  float alpha = 0;
  float beta = 0;
};

std::optional<Eltwise> eltwise_of(const op::Unary& f) {
  switch (f.fn) {
    case op::UnaryFn::kClamp:
      return f.a <= f.b ? std::optional(Eltwise{algorithm::eltwise_clip, f.a, f.b}) : std::nullopt;
    case op::UnaryFn::kLeakyRelu:  // A slope of 0 would make it a clamp.
      return f.a != 0 ? std::optional(Eltwise{algorithm::eltwise_relu, f.a}) : std::nullopt;
    case op::UnaryFn::kSilu: return Eltwise{algorithm::eltwise_swish, 1};
    case op::UnaryFn::kHardSwish: return Eltwise{algorithm::eltwise_hardswish, 1.0F / 6, 0.5F};
    case op::UnaryFn::kGelu: return Eltwise{algorithm::eltwise_gelu_erf};
    case op::UnaryFn::kGeluTanh: return Eltwise{algorithm::eltwise_gelu_tanh};
    default: return std::nullopt;
  }
}

dnnl::post_ops epilogue_of(const Problem& problem, const Descriptors& given) {
  dnnl::post_ops steps;
  if (problem.residual) steps.append_binary(algorithm::binary_add, given.residual);
  if (problem.factor != 1) steps.append_eltwise(algorithm::eltwise_linear, problem.factor, 0);
  if (const auto f = eltwise_of(std::visit([](const auto& op) { return op.activation; }, problem.op))) {
    steps.append_eltwise(f->kind, f->alpha, f->beta);
  }
  if (is_integer(problem.result)) steps.append_eltwise(algorithm::eltwise_linear, 1 / problem.result_scale, 0);
  if (problem.result_zero_point != 0) {
    // oneDNN's own zero point is added before the rounding, which would send ties the other way where it is odd.
    steps.append_eltwise(algorithm::eltwise_round, 0, 0);
    steps.append_eltwise(algorithm::eltwise_linear, 1, problem.result_zero_point);
  }
  return steps;
}

dnnl::primitive_attr attributes_of(const Problem& problem, const Descriptors& given) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);  // The environment may have changed the default.
  attributes.set_deterministic(true);
  attributes.set_post_ops(epilogue_of(problem, given));
  if (is_integer(problem.dtype)) {
    attributes.set_scales_mask(DNNL_ARG_SRC, 0);
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, outputs_mask(problem));
  }
  if (problem.zero_point) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  return attributes;
}

}  // namespace

Descriptors::Descriptors(const Problem& problem)
    : x(channels_last(problem.x, is_integer(problem.dtype) ? problem.dtype : DType::kF32)),
      weight_scales(dense({problem.y.back()}, DType::kF32)),
      y(channels_last(problem.y, problem.result)) {
  const DType dtype = is_integer(problem.dtype) ? DType::kI8 : DType::kF32;
  weights = std::visit([&](const auto& op) { return weights_of(op, problem.weights, dtype); }, problem.op);
  const bool is_conv = std::holds_alternative<op::Conv>(problem.op);
  if (problem.bias) bias = dense(is_conv ? Ints{problem.y.back()} : Ints{1, problem.y.back()}, DType::kF32);
  if (problem.residual) residual = channels_last(problem.y, *problem.residual);
}

bool fuses(const op::Unary& activation) { return activation.fn == op::UnaryFn::kIdentity || eltwise_of(activation); }

dnnl::primitive_desc describe(const Problem& problem, const Descriptors& given, const dnnl::engine& engine) {
  constexpr bool kMayBeEmpty = true;
  const memory::desc x = channels_last(problem.x, problem.dtype);
  const memory::desc weights(given.weights.get_dims(),
                             data_type(is_integer(problem.dtype) ? DType::kI8 : problem.dtype),
                             memory::format_tag::any);
  const dnnl::primitive_attr attributes = attributes_of(problem, given);
  const auto* conv = std::get_if<op::Conv>(&problem.op);
  if (conv == nullptr) {
    return dnnl::matmul::primitive_desc(engine, x, weights, given.bias, given.y, attributes, kMayBeEmpty);
  }
  Ints gaps = conv->window.dilations;
  for (int64_t& gap : gaps) --gap;
  return dnnl::convolution_forward::primitive_desc(engine, dnnl::prop_kind::forward_inference,
                                                   algorithm::convolution_direct, x, weights, given.bias, given.y,
                                                   conv->window.strides, gaps, to_ints(conv->window.pad_before),
                                                   to_ints(conv->window.pad_after), attributes, kMayBeEmpty);
}

}  // namespace stretto::onednn
