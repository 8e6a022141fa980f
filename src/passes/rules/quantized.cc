// Lets operators read and write the integers around them, so that activations stay 8 bits wide from layer to layer.
#include <algorithm>
#include <array>

#include "base/overloaded.h"
#include "ir/evaluate.h"
#include "passes/coded.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

/// With scalar parameters, which broadcast to any shape.
Coded with_values(Builder& b, const Coded& grid, Value* values) {
  return {values, b.reshape(grid.scale, {}), grid.zero_point != nullptr ? b.reshape(grid.zero_point, {}) : nullptr};
}

Value* quantize_like(Builder& b, const Node& like, Value* x) {
  const Coded coded = with_values(b, inputs_of(like), x);
  return b.apply(like.op(), {x, coded.scale, coded.zero_point});
}

bool is_on_one_grid(const Value* x) {
  const std::optional<Coded> coded = dequantized(x);
  return coded && has_one_grid(*coded) && x->dependence() == Dependence::kData;
}

/// Whether the scale and the zero point each have size 1 along every axis of `x` for which `may_vary` is false.
bool varies_only_where(const Coded& x, const std::function<bool(int64_t axis)>& may_vary) {
  return std::ranges::all_of(std::array{x.scale, x.zero_point}, [&](const Value* parameter) {
    for (int64_t axis = 0; parameter != nullptr && axis < parameter->rank(); ++axis) {
      if (parameter->size(axis) != 1 && !may_vary(axis + x.values->rank() - parameter->rank())) return false;
    }
    return true;
  });
}

/// A Quantize node with one grid, of a value that nothing else uses.
Pattern quantized_once(const std::function<bool(const Value*)>& test) {
  return where([test](const Value* x) {
    const Node& node = *x->producer();
    return is<op::Quantize>(node) && has_one_grid(inputs_of(node)) && node.input(0)->use_count() == 1 &&
           node.input(0)->producer() != nullptr && test(node.input(0));
  });
}

// ---- Towards the layers ----

// quantize(dequantize(x))  ->  x, on the same grid
Rule drop_requantization() {
  return {"drop-requantization", any<op::Quantize>(), [](Builder&, const Match& m) {
            const std::optional<Coded> source = dequantized(m.node().input(0));
            return source && have_same_grid(*source, inputs_of(m.node())) ? source->values : nullptr;
          }};
}

bool has_scalar_parameters(const Value* x) {
  const std::optional<Coded> coded = dequantized(x);
  return coded && x->dependence() == Dependence::kData && varies_only_where(*coded, [](int64_t) { return false; });
}

// reshape(dequantize(x))  ->  dequantize(reshape(x)), and likewise for whatever only moves elements
Rule move_bytes() {
  return {"move-bytes", any<op::Concat>() | where([](const Value* x) { return keeps_grid(*x->producer()); }),
          [](const Match& m) { return has_scalar_parameters(m.node().input(0)); },
          [](Builder& b, const Match& m) -> Value* {
            Values inputs = m.node().inputs();
            Coded moved = with_values(b, *dequantized(inputs[0]), inputs[0]->producer()->input(0));
            inputs[0] = moved.values;
            for (size_t i = 1; is<op::Concat>(m.node()) && i < inputs.size(); ++i) {
              const std::optional<Coded> part = dequantized(inputs[i]);
              if (!part || part->values->dtype() != inputs[0]->dtype() || !have_same_grid(*part, moved)) return nullptr;
              inputs[i] = part->values;
            }
            if (is<op::Pad>(m.node())) inputs = {moved.values, moved.zero_point};
            moved.values = b.apply(m.node().op(), inputs);
            return dequantize(b, moved);
          }};
}

// quantize(concat(a, b))  ->  concat(quantize(a), quantize(b)), and likewise for a reshape
Rule quantize_earlier() {
  return {"quantize-earlier",
          quantized_once([](const Value* x) { return x->producer()->is_any<op::Reshape, op::Concat>(); }),
          [](Builder& b, const Match& m) {
            const Node& moving = *m.node().input(0)->producer();
            Values parts = moving.inputs();
            for (Value*& part : parts) part = quantize_like(b, m.node(), part);
            b.set_origin(moving.origin());
            return b.apply(moving.op(), parts);
          }};
}

// ---- Into the layers ----

Coded coded_if_on_one_grid(Builder& b, Value* x) {
  return is_on_one_grid(x) ? with_values(b, *dequantized(x), x->producer()->input(0)) : Coded{x};
}

bool is_constant(const Coded& x) {
  return std::ranges::all_of(std::array{x.values, x.scale, x.zero_point},
                             [](const Value* part) { return part == nullptr || part->constant() != nullptr; });
}

struct Weights {
  Coded coded;
  int64_t block = 0;
};

/// A matrix that is reshape(dequantize(w)), where w has split the depth into blocks and the elements of each.
std::optional<Weights> weights_in_blocks(Builder& b, const Value* matrix, int64_t depth_axis) {
  const std::optional<Coded> split =
      made_by<op::Reshape>(matrix) != nullptr ? dequantized(matrix->producer()->input(0)) : std::nullopt;
  if (!split || !is_constant(*split) || !is_static(matrix->shape()) || split->values->rank() != 3 ||
      split->values->constant()->count() == 0 ||
      split->values->size(depth_axis == 0 ? 2 : 0) != matrix->size(1 - depth_axis) ||
      !varies_only_where(*split, [&](int64_t axis) { return axis != depth_axis + 1; })) {
    return std::nullopt;
  }
  const auto by_blocks = [&](Value* parameter) -> Value* {
    if (parameter == nullptr) return nullptr;
    Ints shape = parameter->constant()->shape();
    shape.insert(shape.begin(), 3 - shape.size(), 1);
    shape.erase(shape.begin() + depth_axis + 1);
    return b.constant(parameter->constant()->reshaped(shape));
  };
  return Weights{{b.constant(split->values->constant()->reshaped(to_ints(matrix->shape()))), by_blocks(split->scale),
                  by_blocks(split->zero_point)},
                 split->values->size(depth_axis + 1).value()};
}

std::optional<Weights> quantized_weights(Builder& b, const Node& product) {
  const Value* real = product.input(kWeights);
  const bool is_matmul = is<op::MatMul>(product);
  if (is_matmul && real->rank() != 2) return std::nullopt;
  const int64_t columns = column_axis(product.op(), real->rank());
  const std::optional<Coded> coded = dequantized(real);
  if (!coded) return is_matmul ? weights_in_blocks(b, real, 1 - columns) : std::nullopt;
  const bool usable = is_constant(*coded) && varies_only_where(*coded, [&](int64_t axis) { return axis == columns; });
  return usable ? std::optional(Weights{*coded}) : std::nullopt;
}

/// The integers of a product's left operand, if it could sum those and apply their parameters afterwards.
std::optional<Coded> quantized_data(const Node& product) {
  const std::optional<Coded> coded = dequantized(product.input(kData));
  const auto is_row_axis = [&](int64_t axis) { return is<op::MatMul>(product) && axis + 1 < coded->values->rank(); };
  return coded && varies_only_where(*coded, is_row_axis) ? coded : std::nullopt;
}

op::Quantized around(const Op& inner) {
  op::Quantized quantized;
  std::visit(Overloaded{[&](const op::Unary& unary) { quantized.op = op::Chain{{{unary, {0}}}}; },
                        [&](const op::Binary& binary) { quantized.op = op::Chain{{{binary, {0, 1}}}}; },
                        [&](const auto& other) {
                          if constexpr (requires { quantized.op = other; }) quantized.op = other;
                        }},
             inner);
  return quantized;
}

// conv(dequantize(x), dequantize(w))  ->  quantized_conv(x, w);  a MatMul may also have only its weights so
Rule fuse_quantized_product() {
  return {"fuse-quantized-product", any<op::MatMul, op::Conv>(), [](Builder& b, const Match& m) -> Value* {
            const Node& product = m.node();
            const std::optional<Weights> weights = quantized_weights(b, product);
            if (!weights || m.root()->dependence() != Dependence::kData) return nullptr;
            const std::optional<Coded> data = weights->block == 0 ? quantized_data(product) : std::nullopt;
            if (!data && is<op::Conv>(product)) return nullptr;
            op::Quantized quantized = around(product.op());
            quantized.block = weights->block;
            Value* residual = product.input(kResidual);
            return apply_quantized(b, std::move(quantized),
                                   {data.value_or(Coded{product.input(kData)}),
                                    weights->coded,
                                    {product.input(kBias)},
                                    data ? coded_if_on_one_grid(b, residual) : Coded{residual}});
          }};
}

bool is_float_elementwise(const Value* x) {
  return x->producer()->is_any<op::Unary, op::Binary, op::Chain>() && x->dtype() == DType::kF32 &&
         x->dependence() == Dependence::kData;
}

bool is_pooled(const Value* x) {
  const auto* reduce = made_by<op::Reduce>(x);
  const bool over_pixels = reduce != nullptr && reduce->fn == op::ReduceFn::kMean && !reduce->axes.empty() &&
                           reduce->axes == iota(reduce->axes[0], x->rank() - 1);
  return (over_pixels || made_by<op::Pool>(x) != nullptr) && x->size(-1).is_constant();
}

std::vector<Coded> coded_inputs(Builder& b, const Node& node) {
  std::vector<Coded> operands;
  for (Value* input : node.inputs()) operands.push_back(coded_if_on_one_grid(b, input));
  return operands;
}

// dequantize(x) + y  ->  quantized_chain(x, y), and likewise for pooling
Rule fuse_dequantize() {
  return {
      "fuse-dequantize", where(is_float_elementwise) | where(is_pooled),
      [](const Match& m) { return std::ranges::any_of(m.node().inputs(), is_on_one_grid); },
      [](Builder& b, const Match& m) { return apply_quantized(b, around(m.node().op()), coded_inputs(b, m.node())); }};
}

/// A product of floats ends in floats.
bool can_end_in_bytes(const Value* x) {
  const auto* quantized = made_by<op::Quantized>(x);
  if (quantized == nullptr) return is_float_elementwise(x);
  return std::holds_alternative<op::Chain>(quantized->op) || x->producer()->input(kData)->dtype() != DType::kF32;
}

// quantize(quantized_conv(x, w))  ->  quantized_conv(x, w, to=uint8)
Rule fuse_quantize() {
  return {"fuse-quantize", quantized_once(can_end_in_bytes), [](Builder& b, const Match& m) {
            const Node& layer = *m.node().input(0)->producer();
            const auto* already = layer.as<op::Quantized>();
            op::Quantized quantized = already != nullptr ? *already : around(layer.op());
            quantized.to = m.root()->dtype();
            b.set_origin(layer.origin());
            return apply_quantized(
                b, quantized, already != nullptr ? coded_operands(*already, layer.inputs()) : coded_inputs(b, layer),
                with_values(b, inputs_of(m.node()), nullptr));
          }};
}

// quantize(dequantize(x))  ->  quantized_chain(x), from one grid to another
Rule fuse_requantization() {
  return {"fuse-requantization", any<op::Quantize>(),
          [](const Match& m) { return has_one_grid(inputs_of(m.node())) && is_on_one_grid(m.node().input(0)); },
          [](Builder& b, const Match& m) {
            op::Quantized quantized = around(op::Unary{});
            quantized.to = m.root()->dtype();
            return apply_quantized(b, quantized, {coded_if_on_one_grid(b, m.node().input(0))},
                                   with_values(b, inputs_of(m.node()), nullptr));
          }};
}

// max_pool(bytes)  ->  quantized_pool(bytes), on a grid of whole numbers
Rule pool_bytes() {
  return {"pool-bytes", any<op::Pool>(),
          [](const Match& m) { return is_byte(m.root()->dtype()) && is_pooled(m.root()); },
          [](Builder& b, const Match& m) {
            op::Quantized quantized = around(m.node().op());
            quantized.to = m.root()->dtype();
            Value* one = b.scalar(DType::kF32, 1);
            return apply_quantized(b, quantized, {{m.node().input(0), one}}, {nullptr, one});
          }};
}

// Weights that no layer has taken as they are become floats once, and not on every run.
Rule fold_dequantize() {
  return {"fold-dequantize", any<op::Dequantize>(), [](const Match& m) { return is_constant(inputs_of(m.node())); },
          [](Builder& b, const Match& m) {
            // Operands that a rewrite has made constant leave the node's dependence as it was: constant_value declines.
            std::vector<Tensor> inputs;
            for (const Value* input : m.node().inputs()) inputs.push_back(*input->constant());
            return b.constant(evaluate(m.node().op(), inputs)[0]);
          }};
}

}  // namespace

Rules byte_movement_rules() { return {drop_requantization(), move_bytes(), quantize_earlier()}; }

Rules quantized_rules() {
  return {fuse_quantized_product(), fuse_dequantize(), fuse_quantize(),
          fuse_requantization(),    pool_bytes(),      fold_dequantize()};
}

}  // namespace stretto::passes
