// Matrix products.
#include <array>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/einsum.h"

namespace stretto::onnx {
namespace {

Items matmul(Builder& b, const Call& node) { return b.matmul(node.input(0), node.input(1)); }

Items gemm(Builder& b, const Call& node) { return general_product(b, node); }

/// Multiplies by every group's matrix, which takes far less memory than picking a matrix for each row.
Items grouped_matmul(Builder& b, const Call& node) {
  Value* all = b.apply(op::MatMul{node.flag("transB")}, {node.input(0), node.input(1)});
  if (Value* bias = node.optional(3)) all = b.add(all, b.unsqueeze(bias, {1}));
  return b.apply(op::GatherNd{1}, {b.move_axis(all, 0, 1), b.unsqueeze(node.input(2), {2})});
}

Items sum_products(Builder& b, const Call& node) { return einsum(b, node.text("equation"), node.inputs()); }

Items determinant(Builder& b, const Call& node) { return b.apply(op::Determinant{}, {node.input(0)}); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Det", determinant},
    {"Einsum", sum_products},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", matmul},
});

}  // namespace

Value* general_product(Builder& b, const Call& node) {
  Value* a = node.input(0);
  const bool is_vector = a->rank() == 1;
  if (node.input(1)->rank() != 2) throw invalid("B must be a matrix, not {}", to_string(node.input(1)->shape()));
  a = is_vector ? b.unsqueeze(a, {0}) : node.flag("transA") ? b.move_axis(a, -1, -2) : a;
  Value* y = scaled(b, b.apply(op::MatMul{node.flag("transB")}, {a, node.input(1)}), node.real("alpha", 1));
  if (is_vector) y = b.squeeze(y, {0});
  const float beta = node.real("beta", 1);
  return node.optional(2) != nullptr && beta != 0 ? b.add(y, scaled(b, node.input(2), beta)) : y;
}

Operators matrix_operators() { return kOperators; }

}  // namespace stretto::onnx
