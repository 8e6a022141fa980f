#include "ir/decompose.h"

#include <limits>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "ir/builder.h"
#include "ir/composites/quantization.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

using op::ReduceFn;

Value* optional_input(const Values& inputs, size_t index) { return index < inputs.size() ? inputs[index] : nullptr; }

template <typename T>
concept Product = requires(T op) { op.activation; };

template <Product T>
Value* expand(Builder& b, T op, const Values& in) {
  const op::Unary activation = std::exchange(op.activation, {});
  Value* y = b.apply(op, {in[kData], in[kWeights]});
  for (const ProductInput addend : {kBias, kResidual}) {
    if (Value* x = optional_input(in, addend)) y = b.add(y, x);
  }
  return b.unary(activation, y);
}

Value* expand(Builder& b, const op::Chain& op, Values values) {
  for (const op::Chain::Step& step : op.steps) {
    values.push_back(
        std::visit([&](const auto& kind) { return b.apply(kind, permute(values, step.operands)); }, step.op));
  }
  return values.back();
}

Value* expand(Builder& b, const op::Softmax& op, const Values& in) {
  Value* shifted = b.sub(in[0], b.reduce(ReduceFn::kMax, in[0], {op.axis}));
  Value* powers = b.exp(shifted);
  Value* sum = b.reduce(ReduceFn::kSum, powers, {op.axis});
  return op.log ? b.sub(shifted, b.log(sum)) : b.div(powers, sum);
}

Value* standardize(Builder& b, Value* x, const Ints& axes, float epsilon, bool center) {
  if (center) x = b.sub(x, b.reduce(ReduceFn::kMean, x, axes));
  return b.div(x, b.sqrt(b.add(b.reduce(ReduceFn::kMean, b.mul(x, x), axes), epsilon)));
}

Value* scale_and_shift(Builder& b, Value* y, const Values& in) {
  if (Value* scale = optional_input(in, 1)) y = b.mul(y, scale);
  if (Value* bias = optional_input(in, 2)) y = b.add(y, bias);
  return y;
}

Value* expand(Builder& b, const op::LayerNorm& op, const Values& in) {
  return scale_and_shift(b, standardize(b, in[0], {-1}, op.epsilon, op.center), in);
}

Value* expand(Builder& b, const op::GroupNorm& op, const Values& in) {
  const Shape& shape = in[0]->shape();
  const Dim pixels = product(std::span(shape).subspan(1, shape.size() - 2));
  Value* grouped = b.reshape(in[0], {shape[0], pixels, op.groups, floor_div(shape.back(), op.groups)});
  return scale_and_shift(b, b.reshape(standardize(b, grouped, {1, 3}, op.epsilon, true), shape), in);
}

Value* expand(Builder& b, const op::Attention& op, const Values& in) {
  Value* q = b.transpose(in[0], {0, 2, 1, 3});
  const Dim& heads = q->size(1);
  const auto for_each_head = [&](Value* x) {
    if (!op.kv_heads_first) x = b.transpose(x, {0, 2, 1, 3});
    const Shape& shape = x->shape();
    if (shape[1] == heads) return x;
    Value* repeated =
        b.expand(b.unsqueeze(x, {2}), {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]});
    return b.reshape(repeated, {shape[0], heads, shape[2], shape[3]});
  };
  Value* scores = b.mul(b.apply(op::MatMul{.transpose_b = true}, {q, for_each_head(in[1])}), op.scale);
  Value* mask = optional_input(in, 3);
  Value* weights = b.softmax(mask != nullptr ? b.add(scores, mask) : scores, -1);
  if (op.zero_masked_rows && mask != nullptr) {
    Value* highest = mask->rank() > 0 ? b.reduce(ReduceFn::kMax, mask, {-1}) : mask;
    weights = b.select(b.equal(highest, -std::numeric_limits<double>::infinity()), b.scalar(weights, 0), weights);
  }
  return b.transpose(b.matmul(weights, for_each_head(in[2])), {0, 2, 1, 3});
}

Value* expand(Builder& b, const op::EmbeddingBag& op, const Values& in) {
  return b.reduce(op.fn, b.gather(in[0], in[1], 0), {-2}, false);
}

Value* expand(Builder& b, const op::Quantize& op, const Values& in) {
  return round_to_steps(b, b.div(in[0], in[1]), optional_input(in, 2), op.to);
}

Value* expand(Builder& b, const op::Dequantize& /*op*/, const Values& in) {
  Value* x = b.cast(in[0], DType::kF32);
  if (Value* zero = optional_input(in, 2)) x = b.sub(x, b.cast(zero, DType::kF32));
  return b.mul(x, in[1]);
}

Value* expand(Builder& b, const op::Quantized& op, const Values& in) {
  const std::vector<Coded> coded = coded_operands(op, in);
  Values real;
  for (const Coded& x : std::span(coded).first(op.operands)) {
    if (op.to == DType::kI32) {
      real.push_back(centered_integers(b, x.values, x.zero_point));
    } else if (real.size() == kWeights && op.block > 0 && x.scale != nullptr) {
      real.push_back(dequantize_blocks(b, x, std::get<op::MatMul>(op.op).transpose_b ? 1 : 0, op.block));
    } else {
      real.push_back(x.scale != nullptr ? dequantize(b, x) : x.values);
    }
  }
  Value* y = b.apply(inner_op(op), std::move(real));
  return coded.back().scale != nullptr ? quantize(b, y, coded.back().scale, coded.back().zero_point, op.to) : y;
}

template <typename T>
concept Decomposable = requires(Builder& b, const T& op, const Values& in) { expand(b, op, in); };

}  // namespace

bool is_fused(const Op& op, size_t input_count) {
  return std::visit(
      [&]<typename T>(const T& kind) {
        if constexpr (Product<T>) return input_count > kBias || kind.activation.fn != op::UnaryFn::kIdentity;
        return Decomposable<T>;
      },
      op);
}

Value* decompose(Builder& b, const Op& op, const Values& inputs) {
  // A fused operator rounds once, so 16-bit operands are widened for the steps in between.
  Values wide = inputs;
  for (Value*& x : wide) {
    if (x != nullptr && is_half(x->dtype())) x = b.cast(x, DType::kF32);
  }
  Value* result =
      std::visit(Overloaded{[&](const Decomposable auto& kind) { return expand(b, kind, wide); },
                            [&](const auto&) -> Value* { throw internal_error("{} has no decomposition", name(op)); }},
                 op);
  return b.cast(result, infer_types(op, inputs)[0].dtype);
}

}  // namespace stretto
