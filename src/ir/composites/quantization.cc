#include "ir/composites/quantization.h"

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto {

Value* spread_parameter(Builder& b, Value* parameter, const Value* x, int64_t axis, int64_t block) {
  if (parameter == nullptr) return nullptr;
  if (product(parameter->shape()) == 1) return b.reshape(parameter, {});
  if (block > 0) return b.gather(parameter, b.div(b.iota(x->size(axis)), b.size(block)), axis);
  if (parameter->rank() != 1) {
    throw invalid("a scale or zero point without a block size must be a vector, not {}", to_string(parameter->shape()));
  }
  return align_to_axis(b, parameter, axis, x->rank());
}

Value* round_to_steps(Builder& b, Value* steps, Value* zero_point, DType dtype) {
  steps = b.unary(op::UnaryFn::kRound, widen(b, steps));
  // Adding the zero point first would break ties the other way where it is odd.
  if (zero_point != nullptr) steps = b.add(steps, b.cast(zero_point, steps->dtype()));
  return saturate(b, steps, dtype);
}

Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point, DType dtype) {
  if (!is_float(scale->dtype())) scale = to_real(b, scale);
  return round_to_steps(b, b.div(b.cast(x, scale->dtype()), scale), zero_point, dtype);
}

Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point) {
  scale = to_real(b, scale);
  x = b.cast(x, scale->dtype());
  return b.mul(zero_point != nullptr ? b.sub(x, b.cast(zero_point, x->dtype())) : x, scale);
}

Value* centered_integers(Builder& b, Value* x, Value* zero_point) {
  x = b.cast(x, DType::kI32);
  return zero_point != nullptr ? b.sub(x, b.cast(zero_point, DType::kI32)) : x;
}

Quantized quantize_dynamically(Builder& b, Value* x) {
  const Ints axes = iota(0, x->rank());
  Value* low = b.min(b.reduce(op::ReduceFn::kMin, x, axes, false), 0);
  Value* range = b.sub(b.max(b.reduce(op::ReduceFn::kMax, x, axes, false), 0), low);
  Value* scale = b.select(b.equal(range, 0), b.scalar(x, 1), b.div(range, 255));
  Value* zero_point = quantize(b, b.unary(op::UnaryFn::kNeg, low), scale, nullptr, DType::kU8);
  return {quantize(b, x, scale, zero_point, DType::kU8), scale, zero_point};
}

}  // namespace stretto
