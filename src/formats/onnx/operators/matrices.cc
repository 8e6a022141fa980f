// Matrix products.
#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/einsum.h"

namespace stretto::onnx {
namespace {

Items matmul(Builder& b, const Call& node) { return b.matmul(node.input(0), node.input(1)); }

Items gemm(Builder& b, const Call& node) {
  Value* a = node.input(0);
  if (a->rank() != 2 || node.input(1)->rank() != 2) {
    throw invalid("expected two matrices, got {} and {}", to_string(a->shape()), to_string(node.input(1)->shape()));
  }
  if (node.flag("transA")) a = b.transpose(a, {1, 0});
  Value* y = scaled(b, b.apply(op::MatMul{node.flag("transB")}, {a, node.input(1)}), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  return node.optional(2) != nullptr && beta != 0 ? b.add(y, scaled(b, node.input(2), beta)) : y;
}

Items sum_products(Builder& b, const Call& node) { return einsum(b, node.text("equation"), node.inputs()); }

Items determinant(Builder& b, const Call& node) { return b.apply(op::Determinant{}, {node.input(0)}); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Det", determinant},
    {"Einsum", sum_products},
    {"Gemm", gemm},
    {"MatMul", matmul},
});

}  // namespace

Operators matrix_operators() { return kOperators; }

}  // namespace stretto::onnx
