// Matrix products, and the diagonals and bands of matrices.
#include <array>
#include <cctype>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/einsum.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

Value* product_of(Builder& b, const Call& node) {
  const auto operand = [&](size_t index, bool transposed) {
    Value* x = b.cast(node.input(index), node.dtype("Tout", node.input(index)->dtype()));
    return transposed ? b.move_axis(x, -1, -2) : x;
  };
  return b.apply(op::MatMul{}, {operand(0, node.flag("transpose_a") || node.flag("adj_x")),
                                operand(1, node.flag("transpose_b") || node.flag("adj_y"))});
}

Items multiply(Builder& b, const Call& node) { return product_of(b, node); }

/// Keras writes attention's scores with the keys first. With the operands swapped, the product needs no transpose.
Items sum_products(Builder& b, const Call& node) {
  const std::string equation = node.text("equation");
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (node.input_count() == 2 && comma < arrow && arrow != std::string::npos) {
    const std::string second = equation.substr(comma + 1, arrow - comma - 1);
    const auto last = static_cast<unsigned char>(equation.back());
    if (std::isalpha(last) != 0 && second.find(equation.back()) == std::string::npos &&
        node.input(1)->dependence() != Dependence::kNothing) {
      return einsum(b, second + ',' + equation.substr(0, comma) + equation.substr(arrow),
                    {node.input(1), node.input(0)});
    }
  }
  return einsum(b, equation, node.inputs());
}

Items cross(Builder& b, const Call& node) {
  const auto turned = [&](size_t input, const Shape& order) {
    return b.gather(split_axis(b, node.input(input), -1, {3}), b.sizes(order), -1);
  };
  return b.sub(b.mul(turned(0, {1, 2, 0}), turned(1, {2, 0, 1})), b.mul(turned(0, {2, 0, 1}), turned(1, {1, 2, 0})));
}

/// A negative number of diagonals keeps all on that side.
Items band_part(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const auto reach = [&](size_t input) {
    Value* count = b.cast(node.scalar(input), DType::kI64);
    return b.select(b.less(count, 0), b.size(kMaxSize), count);
  };
  return triangle(b, triangle(b, x, b.unary(op::UnaryFn::kNeg, reach(1)), true), reach(2), false);
}

/// Which diagonal the operator means, counted upwards from the main one. Its first version has no such input.
int64_t diagonal_of(const Call& node, size_t input) {
  const Ints range = node.input_count() > input ? node.fixed_integers(input) : Ints{0};
  if (range.empty() || range.front() != range.back()) throw unsupported("only one diagonal at a time is supported");
  if (range[0] < -kMaxSize || range[0] > kMaxSize) throw invalid("there is no diagonal {}", range[0]);
  return range[0];
}

/// `background` is a scalar, or holds matrices of the given sizes.
Value* lay_diagonal(Builder& b, Value* diagonal, int64_t k, const Dim& rows, const Dim& columns, Value* background) {
  const Dim before = std::max<int64_t>(k, 0);
  Value* by_column = pad_axis(b, diagonal, -1, before, columns - before - diagonal->size(-1));
  return b.select(b.equal(diagonal_offsets(b, rows, columns), b.size(k)), b.unsqueeze(by_column, {-2}), background);
}

Items make_diagonal(Builder& b, const Call& node) {
  Value* diagonal = node.input(0);
  if (node.kind() == "Diag" && diagonal->rank() != 1) throw unsupported("only a vector is supported");
  const int64_t k = diagonal_of(node, 1);
  const bool is_plain = node.input_count() == 1;
  const Dim rows = is_plain ? -1 : node.size(2, false);
  const Dim columns = is_plain ? -1 : node.size(3, false);
  const Dim side = diagonal->size(-1) + std::abs(k);
  const bool is_square = rows == -1 && columns == -1;
  return lay_diagonal(b, diagonal, k, is_square ? side : max(rows, diagonal->size(-1) + std::max<int64_t>(-k, 0)),
                      is_square ? side : max(columns, diagonal->size(-1) + std::max<int64_t>(k, 0)),
                      is_plain ? b.scalar(diagonal, 0) : node.scalar(4));
}

Items set_diagonal(Builder& b, const Call& node) {
  Value* x = node.input(0);
  return lay_diagonal(b, node.input(1), diagonal_of(node, 2), x->size(-2), x->size(-1), x);
}

Items take_diagonal(Builder& b, const Call& node) {
  Value* x = node.input(0);
  if (node.kind() == "DiagPart" && x->rank() != 2) throw unsupported("only a matrix is supported");
  const int64_t k = diagonal_of(node, 1);
  const Dim row = std::max<int64_t>(-k, 0);
  const Dim column = std::max<int64_t>(k, 0);
  const Dim columns = x->size(-1);
  Value* places = b.mul(b.iota(min(x->size(-2) - row, columns - column)), b.size(columns + 1));
  return b.gather(merge_axes(b, x, x->rank() - 2, x->rank()), b.add(places, b.size(row * columns + column)), -1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchMatMul", multiply},
    {"BatchMatMulV2", multiply},
    {"BatchMatMulV3", multiply},
    {"Cross", cross},
    {"Diag", make_diagonal},
    {"DiagPart", take_diagonal},
    {"Einsum", sum_products},
    {"MatMul", multiply},
    {"MatrixBandPart", band_part},
    {"MatrixDeterminant", [](Builder& b, const Call& n) -> Items { return b.apply(op::Determinant{}, {n.input(0)}); }},
    {"MatrixDiag", make_diagonal},
    {"MatrixDiagPart", take_diagonal},
    {"MatrixDiagPartV2", take_diagonal},
    {"MatrixDiagPartV3", take_diagonal},
    {"MatrixDiagV2", make_diagonal},
    {"MatrixDiagV3", make_diagonal},
    {"MatrixSetDiag", set_diagonal},
    {"MatrixSetDiagV2", set_diagonal},
    {"MatrixSetDiagV3", set_diagonal},
    {"XlaEinsum", sum_products},
    {"_FusedMatMul", [](Builder& b, const Call& n) -> Items { return apply_fused(b, n, product_of(b, n)); }},
});

}  // namespace

Operators matrix_operators() { return kOperators; }

}  // namespace stretto::tensorflow
