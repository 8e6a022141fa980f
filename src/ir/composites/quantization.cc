#include "ir/composites/quantization.h"

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

/// Whether op::Quantize and op::Dequantize take these parameters, for integers of this type.
bool are_plain(const Value* scale, const Value* zero_point, DType dtype) {
  return is_byte(dtype) && scale->dtype() == DType::kF32 && (zero_point == nullptr || zero_point->dtype() == dtype);
}

}  // namespace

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
  x = b.cast(x, scale->dtype());
  if (are_plain(scale, zero_point, dtype)) return b.apply(op::Quantize{dtype}, {x, scale, zero_point});
  return round_to_steps(b, b.div(x, scale), zero_point, dtype);
}

Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point) {
  scale = to_real(b, scale);
  if (are_plain(scale, zero_point, x->dtype())) return b.apply(op::Dequantize{}, {x, scale, zero_point});
  x = b.cast(x, scale->dtype());
  return b.mul(zero_point != nullptr ? b.sub(x, b.cast(zero_point, x->dtype())) : x, scale);
}

Value* dequantize_blocks(Builder& b, const Coded& x, int64_t axis, int64_t block) {
  // The elements of a block get an axis of their own, for its parameters to broadcast over.
  const auto by_blocks = [&](Value* part, int64_t run) -> Value* {
    if (part == nullptr) return nullptr;
    Shape shape = part->shape();
    shape.insert(shape.begin(), x.values->rank() - part->rank(), 1);
    shape[axis] = floor_div(shape[axis], run);
    shape.insert(shape.begin() + axis + 1, run);
    return b.reshape(part, shape);
  };
  return b.reshape(dequantize(b, by_blocks(x.values, block), by_blocks(x.scale, 1), by_blocks(x.zero_point, 1)),
                   x.values->shape());
}

Value* centered_integers(Builder& b, Value* x, Value* zero_point) {
  x = b.cast(x, DType::kI32);
  return zero_point != nullptr ? b.sub(x, b.cast(zero_point, DType::kI32)) : x;
}

Coded quantize_dynamically(Builder& b, Value* x, const Ints& axes) {
  const auto extreme = [&](op::ReduceFn fn) {
    return axes.empty() ? b.reduce(fn, x, iota(0, x->rank()), false) : b.reduce(fn, x, axes);
  };
  Value* low = b.min(extreme(op::ReduceFn::kMin), 0);
  Value* range = b.sub(b.max(extreme(op::ReduceFn::kMax), 0), low);
  Value* scale = b.select(b.equal(range, 0), b.scalar(x, 1), b.div(range, 255));
  Value* zero_point = quantize(b, b.unary(op::UnaryFn::kNeg, low), scale, nullptr, DType::kU8);
  return {quantize(b, x, scale, zero_point, DType::kU8), scale, zero_point};
}

Value* apply_quantized(Builder& b, op::Quantized op, std::vector<Coded> operands, const Coded& result) {
  while (operands.back().values == nullptr) operands.pop_back();
  op.operands = std::ssize(operands);
  Values inputs;
  for (const Coded& x : operands) inputs.push_back(x.values);
  operands.push_back(result);
  for (const Coded& x : operands) inputs.insert(inputs.end(), {x.scale, x.zero_point});
  return b.apply(std::move(op), std::move(inputs));
}

std::vector<Coded> coded_operands(const op::Quantized& op, const Values& inputs) {
  const auto at = [&](size_t index) { return index < inputs.size() ? inputs[index] : nullptr; };
  std::vector<Coded> operands;
  for (int64_t i = 0; i <= op.operands; ++i) {
    operands.push_back({i < op.operands ? at(i) : nullptr, at(op.scale_of(i)), at(op.zero_of(i))});
  }
  return operands;
}

}  // namespace stretto
