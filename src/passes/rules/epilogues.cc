// Folds the nodes around a convolution, matrix product or norm into it.
#include <algorithm>
#include <cmath>

#include "ir/evaluate.h"
#include "passes/coded.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using op::BinaryFn;

// Scaling weights that other nodes use too leaves the model with two copies.
constexpr int64_t kMaxCopiedWeights = 1 << 20;

/// A node whose last axis holds channels, while a rule changes it.
struct Host {
  Op op;
  Values inputs;
  const Node* node;

  explicit Host(const Value* result)
      : op(result->producer()->op()), inputs(result->producer()->inputs()), node(result->producer()) {
    inputs.resize(kResidual + 1);
  }

  /// Null for a norm.
  op::Unary* activation() {
    if (auto* matmul = std::get_if<op::MatMul>(&op)) return &matmul->activation;
    if (auto* conv = std::get_if<op::Conv>(&op)) return &conv->activation;
    auto* transposed = std::get_if<op::ConvTranspose>(&op);
    return transposed != nullptr ? &transposed->activation : nullptr;
  }

  /// The changed node's result, in the shape in which the old one was seen.
  Value* build(Builder& b, const Value* seen) const {
    b.set_origin(node->origin());
    return b.reshape(b.apply(op, inputs), seen->shape());
  }
};

/// A product with no activation yet, and no other use.
Pattern open_product() {
  return where([](const Value* x) {
    const auto is_open = [](const auto* op) { return op != nullptr && op->activation.fn == op::UnaryFn::kIdentity; };
    return x->use_count() == 1 && is_float(x->dtype()) &&
           (is_open(made_by<op::MatMul>(x)) || is_open(made_by<op::Conv>(x)) || is_open(made_by<op::ConvTranspose>(x)));
  });
}

/// A norm has its scale and bias where a product has its weights and bias.
Pattern open_product_or_norm() {
  return open_product() | where([](const Value* x) {
           return x->use_count() == 1 && (made_by<op::LayerNorm>(x) != nullptr || made_by<op::GroupNorm>(x) != nullptr);
         });
}

/// Exporters flatten the input of a Gemm, and restore the shape of its result.
Pattern maybe_reshaped(const Pattern& x) { return x | node<op::Reshape>({x}); }

bool is_absent_or_constant(const Value* x) { return x == nullptr || x->constant() != nullptr; }

/// The constant as one number for each channel of `host`, if that is what it is where it meets `seen`, a reshape of it.
std::optional<Tensor> per_channel(const Value* constant, const Value* seen, const Value* host) {
  const Dim& channels = host->size(-1);
  const Tensor& tensor = *constant->constant();
  if (!channels.is_constant() || constant->rank() > seen->rank()) return std::nullopt;
  if (tensor.count() == 1) return evaluate(op::Expand{{channels}}, std::vector{tensor.reshaped({})})[0];
  if (channels != tensor.count()) return std::nullopt;
  // The constant must span exactly the trailing axes that the channels were reshaped to.
  const auto first = std::ranges::find_if(constant->shape(), [](const Dim& size) { return size != 1; });
  const auto spanned = constant->shape().end() - first;
  if (!std::equal(first, constant->shape().end(), seen->shape().end() - spanned)) return std::nullopt;
  return tensor.reshaped({tensor.count()});
}

Tensor combine(BinaryFn fn, const Tensor& a, const Tensor& b) { return evaluate(op::Binary{fn}, std::vector{a, b})[0]; }

/// Multiplies float32 weights, seen as [groups, rows, channels / groups, run], by the scale of each channel.
Tensor scale_weights(const Tensor& weights, const std::vector<float>& scales, int64_t groups, int64_t run) {
  Tensor result = weights.copy();
  auto* next = reinterpret_cast<float*>(result.mutable_bytes());
  const int64_t rows = weights.count() / (std::ssize(scales) * run);
  const size_t per_group = scales.size() / groups;
  for (int64_t row = 0; row < groups * rows; ++row) {
    for (const float scale : std::span(scales).subspan(row / rows * per_group, per_group)) {
      for (int64_t i = 0; i < run; ++i) *next++ *= scale;
    }
  }
  return result;
}

std::optional<Tensor> scaled_weights(const Host& host, const Tensor& scale) {
  const Value* weights = host.inputs[kWeights];
  if (weights == nullptr) return scale;
  const Tensor* tensor = weights->constant();
  if (tensor == nullptr || tensor->dtype() != DType::kF32 || tensor->count() == 0 ||
      (weights->use_count() > 1 && tensor->count() > kMaxCopiedWeights)) {
    return std::nullopt;
  }
  const std::vector<float> scales = scale.to_vector<float>();
  const IntSpan shape = tensor->shape();
  if (const auto* transposed = host.node->as<op::ConvTranspose>()) {
    return scale_weights(*tensor, scales, transposed->groups, product(shape.subspan(2)));
  }
  if (is<op::Conv>(*host.node)) return scale_weights(*tensor, scales, 1, product(shape.subspan(1)));
  const auto* matmul = host.node->as<op::MatMul>();
  return scale_weights(*tensor, scales, 1, matmul != nullptr && matmul->transpose_b ? shape.back() : 1);
}

/// Quantised weights keep their integers. Null where the weights cannot take the scale.
Value* with_scale(Builder& b, const Host& host, const Tensor& scale) {
  std::optional<Coded> coded = dequantized(host.inputs[kWeights]);
  if (!coded) {
    std::optional<Tensor> weights = scaled_weights(host, scale);
    return weights ? b.constant(std::move(*weights)) : nullptr;
  }
  if (!host.node->is_any<op::MatMul, op::Conv>() || coded->scale->constant() == nullptr) return nullptr;
  Ints shape(coded->values->rank(), 1);
  shape[column_axis(host.op, coded->values->rank())] = scale.count();
  coded->scale = b.constant(combine(BinaryFn::kMul, *coded->scale->constant(), scale.reshaped(shape)));
  return dequantize(b, *coded);
}

// conv(x, w, bias) * s  ->  conv(x, w * s, bias * s)
Rule fold_scale() {
  const Capture result;
  const Capture seen;
  const Capture factor;
  const Pattern y = seen.is(maybe_reshaped(result.is(open_product_or_norm())));
  const Pattern constant = factor.is(any<op::Constant>());
  return {"fold-scale", y * constant | y / constant, [=](Builder& b, const Match& m) -> Value* {
            Host host(m[result]);
            Value*& bias = host.inputs[kBias];
            std::optional<Tensor> scale = per_channel(m[factor], m[seen], m[result]);
            if (!scale || host.inputs[kResidual] != nullptr || !is_absent_or_constant(bias)) return nullptr;
            if (m.op<op::Binary>().fn == BinaryFn::kDiv) {
              scale = evaluate(op::Unary{op::UnaryFn::kReciprocal}, std::vector{*scale})[0];
            }
            // An infinite scale would turn weights of 0 into NaN.
            if (!std::ranges::all_of(scale->to_vector<double>(), [](double s) { return std::isfinite(s); })) {
              return nullptr;
            }
            host.inputs[kWeights] = with_scale(b, host, *scale);
            if (host.inputs[kWeights] == nullptr) return nullptr;
            if (bias != nullptr) bias = b.constant(combine(BinaryFn::kMul, *bias->constant(), *scale));
            return host.build(b, m[seen]);
          }};
}

// conv(x, w, bias) + c  ->  conv(x, w, bias + c)
Rule fold_bias() {
  const Capture result;
  const Capture seen;
  const Capture addend;
  const Pattern y = seen.is(maybe_reshaped(result.is(open_product_or_norm())));
  const Pattern constant = addend.is(any<op::Constant>());
  return {"fold-bias", (y + constant) | (y - constant), [=](Builder& b, const Match& m) -> Value* {
            Host host(m[result]);
            Value*& bias = host.inputs[kBias];
            const std::optional<Tensor> shift = per_channel(m[addend], m[seen], m[result]);
            if (!shift || !is_absent_or_constant(bias)) return nullptr;
            const Tensor before = bias != nullptr ? *bias->constant() : Tensor::zeros(shift->dtype(), {});
            bias = b.constant(combine(m.op<op::Binary>().fn, before, *shift));
            return host.build(b, m[seen]);
          }};
}

// conv(x, w) + r  ->  conv(x, w, _, r)
Rule fuse_residual() {
  const Capture result;
  const Capture seen;
  const Capture residual;
  return {"fuse-residual", seen.is(maybe_reshaped(result.is(open_product()))) + residual,
          [=](const Match& m) {
            // A product that a plan computes once must not come to be computed on every run.
            return m[result]->producer()->input(kResidual) == nullptr && m[seen]->use_count() == 1 &&
                   m[residual]->shape() == m[seen]->shape() && m[residual]->dependence() <= m[result]->dependence();
          },
          [=](Builder& b, const Match& m) {
            Host host(m[result]);
            host.inputs[kResidual] = b.reshape(m[residual], m[result]->shape());
            return host.build(b, m[seen]);
          }};
}

// f(conv(x, w))  ->  conv(x, w, activation=f)
Rule fuse_activation() {
  const Capture result;
  return {"fuse-activation", node<op::Unary>({maybe_reshaped(result.is(open_product()))}),
          [=](Builder& b, const Match& m) {
            Host host(m[result]);
            *host.activation() = m.op<op::Unary>();
            return host.build(b, m.root());
          }};
}

}  // namespace

Rules epilogue_rules() { return {fold_scale(), fold_bias(), fuse_residual(), fuse_activation()}; }

}  // namespace stretto::passes
