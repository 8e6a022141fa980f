// Activation functions, under their names in keras.activations, keras.ops and tf.nn.
#include <array>

#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using enum op::UnaryFn;
using op::ReduceFn;

constexpr float kSeluAlpha = 1.6732632423543772F;
constexpr double kSeluScale = 1.0507009873554805;

Value* clamped(Builder& b, Value* x, float low, float high) { return b.unary({kClamp, low, high}, x); }

Results linear(Builder& /*b*/, const Call& call) { return call.input(); }

template <op::UnaryFn Fn>
Results plain(Builder& b, const Call& call) {
  return b.unary(Fn, call.real_input());
}

template <op::UnaryFn Fn>
Results with_slope(Builder& b, const Call& call) {
  return b.unary({Fn, static_cast<float>(call.at(1).real())}, call.real_input());
}

template <int Low, int High>
Results bounded(Builder& b, const Call& call) {
  return clamped(b, call.real_input(), Low, High);
}

Results gelu(Builder& b, const Call& call) {
  return b.unary(call["approximate"].flag() ? kGeluTanh : kGelu, call.real_input());
}

/// Keras 3 changed its slope.
Results hard_sigmoid(Builder& b, const Call& call) {
  return b.unary({kHardSigmoid, call.since(kKeras3) ? 1.0F / 6 : 0.2F, 0.5F}, call.real_input());
}

Results sparse_sigmoid(Builder& b, const Call& call) { return b.unary({kHardSigmoid, 0.5F, 0.5F}, call.real_input()); }
Results selu(Builder& b, const Call& call) { return b.mul(b.unary({kElu, kSeluAlpha}, call.real_input()), kSeluScale); }

Results celu(Builder& b, const Call& call) {
  const double alpha = call["alpha"].real();
  Value* x = call.real_input();
  return b.add(relu(b, x), b.mul(expm1(b, b.div(b.min(x, 0), alpha)), alpha));
}

Results softsign(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return b.div(x, b.add(b.unary(kAbs, x), 1));
}

Results mish(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return b.mul(x, b.unary(kTanh, b.unary(kSoftplus, x)));
}

Results log_sigmoid(Builder& b, const Call& call) {
  return b.unary(kNeg, b.unary(kSoftplus, b.unary(kNeg, call.real_input())));
}

Results tanh_shrink(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return b.sub(x, b.unary(kTanh, x));
}

Results hard_shrink(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return masked(b, x, b.less(call["threshold"].real(), b.unary(kAbs, x)));
}

Results soft_shrink(Builder& b, const Call& call) {
  const auto threshold = static_cast<float>(call["threshold"].real());
  Value* x = call.real_input();
  return b.sub(x, clamped(b, x, -threshold, threshold));
}

Results threshold(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return masked(b, x, b.less(call["threshold"].real(), x), call["default_value"].real());
}

Results sparse_plus(Builder& b, const Call& call) {
  Value* x = call.real_input();
  Value* rise = relu(b, b.add(x, 1));
  return b.select(b.less(x, 1), b.mul(b.mul(rise, rise), 0.25), x);
}

Results squareplus(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return b.mul(b.add(x, b.sqrt(b.add(b.mul(x, x), call["b"].real()))), 0.5);
}

Results glu(Builder& b, const Call& call) {
  const Values halves = split_evenly(b, call.real_input(), call["axis"].integer(), 2);
  return b.mul(halves[0], b.sigmoid(halves[1]));
}

/// No axis means the last to TensorFlow, and all of them to Keras 3.
Results softmax(Builder& b, const Call& call) {
  Value* x = call.real_input();
  if (!call["axis"].is_none()) return softmax_over(b, x, sorted_axes(call["axis"], x->rank()));
  return softmax_over(b, x, call.since(kKeras3) ? iota(0, x->rank()) : Ints{-1});
}

Results log_softmax(Builder& b, const Call& call) {
  Value* x = call.real_input();
  if (call["axis"].is_none() && call.since(kKeras3)) return b.sub(x, log_sum_exp(b, x, iota(0, x->rank())));
  return b.softmax(x, call["axis"].integer(-1), true);
}

/// The projection on the simplex cuts at the largest (sum of the k greatest - 1) / k.
Results sparsemax(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const int64_t axis = normalize_axis(call["axis"].integer(), x->rank());
  Value* sums = b.apply(op::Cumulative{ReduceFn::kSum, axis}, {b.apply(op::TopK{x->size(axis), axis}, {x})});
  Value* counts = b.add(b.cast(positions(b, x->size(axis), axis, x->rank()), x->dtype()), 1);
  return relu(b, b.sub(x, b.reduce(ReduceFn::kMax, b.div(b.sub(sums, 1), counts), {axis})));
}

constexpr auto kOperations = std::to_array<Definition>({
    {"celu Celu", celu, "x alpha=1"},
    {"elu Elu nn.elu", with_slope<kElu>, "x alpha=1"},
    {"exponential", plain<kExp>, "x"},
    {"gelu nn.gelu", gelu, "x approximate=false"},
    {"Gelu", gelu, "x approximate=true"},
    {"glu Glu", glu, "x axis=-1"},
    {"hard_shrink HardShrink", hard_shrink, "x threshold=0.5"},
    {"hard_sigmoid HardSigmoid", hard_sigmoid, "x"},
    {"hard_silu hard_swish HardSilu HardSwish", plain<kHardSwish>, "x"},
    {"hard_tanh HardTanh", bounded<-1, 1>, "x"},
    {"leaky_relu LeakyRelu nn.leaky_relu", with_slope<kLeakyRelu>, "x negative_slope|alpha=0.2"},
    {"linear", linear, "x"},
    {"log_sigmoid LogSigmoid math.log_sigmoid", log_sigmoid, "x"},
    {"log_softmax log_softmax_v2 LogSoftmax nn.log_softmax math.log_softmax", log_softmax, "x axis=-1"},
    {"mish Mish", mish, "x"},
    {"relu Relu ReLU nn.relu", rectify, "x negative_slope max_value threshold"},
    {"relu6 Relu6 nn.relu6", bounded<0, 6>, "x"},
    {"selu Selu nn.selu", selu, "x"},
    {"sigmoid Sigmoid math.sigmoid", plain<kSigmoid>, "x"},
    {"silu swish Silu Swish nn.silu nn.swish", plain<kSilu>, "x"},
    {"soft_shrink SoftShrink", soft_shrink, "x threshold=0.5"},
    {"softmax softmax_v2 Softmax nn.softmax math.softmax", softmax, "x axis=-1"},
    {"softplus Softplus math.softplus", plain<kSoftplus>, "x"},
    {"softsign Softsign nn.softsign", softsign, "x"},
    {"sparse_plus SparsePlus", sparse_plus, "x"},
    {"sparse_sigmoid SparseSigmoid", sparse_sigmoid, "x"},
    {"sparsemax Sparsemax", sparsemax, "x axis=-1"},
    {"squareplus Squareplus", squareplus, "x b=4"},
    {"tanh Tanh math.tanh", plain<kTanh>, "x"},
    {"tanh_shrink TanhShrink", tanh_shrink, "x"},
    {"threshold Threshold", threshold, "x threshold default_value"},
});

}  // namespace

Results rectify(Builder& b, const Call& call) {
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  const double slope = call["negative_slope"].real(0);
  const double ceiling = call["max_value"].real(kUnbounded);
  const double start = call["threshold"].real(0);
  Value* x = call.input();
  if (slope == 0 && start == 0)
    return clamp(b, x, b.scalar(x, 0), ceiling < kUnbounded ? b.scalar(x, ceiling) : nullptr);
  x = call.real_input();
  if (start == 0 && ceiling == kUnbounded) return b.unary({kLeakyRelu, static_cast<float>(slope)}, x);
  Value* above = masked(b, x, b.less(start, x));
  if (ceiling < kUnbounded) above = clamped(b, above, 0, static_cast<float>(ceiling));
  return slope != 0 ? b.sub(above, b.mul(relu(b, b.sub(start, x)), slope)) : above;
}

Definitions activation_operations() { return kOperations; }

}  // namespace stretto::keras
