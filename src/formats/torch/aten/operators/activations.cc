// Activation functions, and dropout, which does nothing outside training.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/quantization.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::UnaryFn;

template <UnaryFn Fn>
Result plain(Builder& b, const Call& c) {
  return b.unary(Fn, c.value(0));
}

Result rectify(Builder& b, const Call& c) { return relu(b, c.value(0)); }

Result relu6(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return clamp(b, x, b.scalar(x, 0), b.scalar(x, 6));
}

Result hard_tanh(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return clamp(b, x, c.operand("min_val", x->dtype()), c.operand("max_val", x->dtype()));
}

Value* leaky(Builder& b, Value* x, double slope) {
  return b.unary({UnaryFn::kLeakyRelu, static_cast<float>(slope)}, x);
}

Result leaky_relu(Builder& b, const Call& c) { return leaky(b, c.value(0), c.real("negative_slope")); }

Result randomized_relu(Builder& b, const Call& c) {
  expect_inference(c.flag("training"), "RReLU");
  return leaky(b, c.value(0), (c.real("lower") + c.real("upper")) / 2);
}

Result randomized_relu_and_noise(Builder& b, const Call& c) {
  return Values{randomized_relu(b, c).values[0], c.value("noise")};
}

Result prelu(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Value* slopes = c.value("weight");
  return b.binary(op::BinaryFn::kPrelu, x,
                  x->rank() < 2 ? b.reshape(slopes, {}) : align_to_axis(b, slopes, 1, x->rank()));
}

/// x above 0, and alpha * (exp(x * input_scale) - 1) elsewhere.
Value* exponential_unit(Builder& b, Value* x, double alpha, double input_scale) {
  if (input_scale == 1) return b.unary({UnaryFn::kElu, static_cast<float>(alpha)}, x);
  return b.select(b.less(0, x), x, b.mul(expm1(b, b.mul(x, input_scale)), alpha));
}

Result elu(Builder& b, const Call& c) {
  return scaled(b, exponential_unit(b, c.value(0), c.real("alpha"), c.real("input_scale")), c.real("scale"));
}

Result celu(Builder& b, const Call& c) { return exponential_unit(b, c.value(0), c.real("alpha"), 1 / c.real("alpha")); }

Result selu(Builder& b, const Call& c) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return b.mul(exponential_unit(b, c.value(0), kAlpha, 1), kScale);
}

Result gelu(Builder& b, const Call& c) {
  return b.unary(c.choice<UnaryFn>("approximate", {{"none", UnaryFn::kGelu}, {"tanh", UnaryFn::kGeluTanh}}),
                 c.value(0));
}

Result hard_sigmoid(Builder& b, const Call& c) { return b.unary({UnaryFn::kHardSigmoid, 1.0F / 6, 0.5F}, c.value(0)); }

Result softplus(Builder& b, const Call& c) {
  // From here on, float32 cannot tell softplus(x) from x.
  constexpr double kNoDifference = 17;
  Value* x = c.value(0);
  const double beta = c.real("beta");
  Value* steep = scaled(b, x, beta);
  Value* y = scaled(b, b.unary(UnaryFn::kSoftplus, steep), 1 / beta);
  const double threshold = c.real("threshold");
  return threshold >= kNoDifference && x->dtype() != DType::kF64 ? y : b.select(b.less(threshold, steep), x, y);
}

Result mish(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return b.mul(x, b.unary(UnaryFn::kTanh, b.unary(UnaryFn::kSoftplus, x)));
}

Result log_sigmoid(Builder& b, const Call& c) { return negate(b, b.unary(UnaryFn::kSoftplus, negate(b, c.value(0)))); }

Result log_sigmoid_and_buffer(Builder& b, const Call& c) { return Values{log_sigmoid(b, c).values[0], nullptr}; }

Result threshold(Builder& b, const Call& c) {
  Value* x = c.value(0);
  if (c.real("threshold") == 0 && c.real("value") == 0) return relu(b, x);
  return b.select(b.less_equal(x, c.operand("threshold", x->dtype())), c.operand("value", x->dtype()), x);
}

Result hard_shrink(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return b.select(b.less_equal(absolute(b, x), c.real("lambd")), b.scalar(x, 0), x);
}

Result soft_shrink(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return b.sub(x, clamp(b, x, b.scalar(x, -c.real("lambd")), b.scalar(x, c.real("lambd"))));
}

Result gated_linear_unit(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const int64_t axis = c.integer("dim");
  const Dim half = floor_div(x->size(axis), 2);
  const Values halves = split(b, x, axis, {half, half});
  return b.mul(halves[0], b.sigmoid(halves[1]));
}

Result dropout(Builder& /*b*/, const Call& c) {
  expect_inference(c.flag("train") && c.real("p") != 0, "dropout");
  return c.item(0);
}

Result dropout_and_mask(Builder& b, const Call& c) {
  expect_inference((!c.has("train") || c.flag("train")) && c.real("p") != 0, "dropout");
  return Values{c.value(0), b.full(DType::kBool, c.tensor(0).shape(), 1)};
}

/// Rounds to the steps of a quantised type, and back.
Result fake_quantize(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const auto parameter = [&](Key key) {
    Value* given = c.operand(key, x->dtype());
    return c.has("axis") ? spread_parameter(b, given, x, c.axis("axis", x->rank())) : b.reshape(given, {});
  };
  Value* scale = parameter("scale");
  Value* zero = parameter("zero_point");
  Value* steps = b.add(b.unary(UnaryFn::kRound, b.mul(x, b.div(1, scale))), zero);
  return b.mul(b.sub(clamp(b, steps, c.operand("quant_min", x->dtype()), c.operand("quant_max", x->dtype())), zero),
               scale);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"relu(Tensor self)", rectify},
    {"relu6(Tensor self)", relu6},
    {"hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)", hard_tanh},
    {"leaky_relu(Tensor self, Scalar negative_slope=0.01)", leaky_relu},
    {"rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, ...)",
     randomized_relu},
    {"rrelu_with_noise(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, "
     "bool training=False, ...)",
     randomized_relu},
    {"rrelu_with_noise_functional(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, "
     "bool training=False, ...)",
     randomized_relu_and_noise},
    {"prelu(Tensor self, Tensor weight)", prelu},
    {"elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)", elu},
    {"celu(Tensor self, Scalar alpha=1)", celu},
    {"selu(Tensor self)", selu},
    {"gelu(Tensor self, str approximate='none')", gelu},
    {"silu(Tensor self)", plain<UnaryFn::kSilu>},
    {"mish(Tensor self)", mish},
    {"hardsigmoid(Tensor self)", hard_sigmoid},
    {"hardswish(Tensor self)", plain<UnaryFn::kHardSwish>},
    {"softplus(Tensor self, Scalar beta=1, Scalar threshold=20)", softplus},
    {"log_sigmoid(Tensor self)", log_sigmoid},
    {"log_sigmoid_forward(Tensor self)", log_sigmoid_and_buffer},
    {"threshold(Tensor self, Scalar threshold, Scalar value)", threshold},
    {"hardshrink(Tensor self, Scalar lambd=0.5)", hard_shrink},
    {"softshrink(Tensor self, Scalar lambd=0.5)", soft_shrink},
    {"glu(Tensor self, int dim=-1)", gated_linear_unit},
    {"dropout|feature_dropout|alpha_dropout|feature_alpha_dropout(Tensor input, float p, bool train)", dropout},
    {"native_dropout(Tensor input, float p, bool? train)", dropout_and_mask},
    {"fake_quantize_per_tensor_affine(Tensor self, Operand scale, Operand zero_point, int quant_min, int quant_max)",
     fake_quantize},
    {"fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int quant_min, "
     "int quant_max)",
     fake_quantize},
});

}  // namespace

Operators activation_operators() { return kOperators; }

}  // namespace stretto::torch
