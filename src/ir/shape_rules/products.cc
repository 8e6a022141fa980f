// Shape rules of matrix products and the layers built on them.
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {

Types with_epilogue(Type product, const op::Unary& activation, const Operands& in) {
  if (product.dtype == DType::kBool) throw invalid("the product is not defined for bool");
  expect_dtype("the weights", in.at_most(4)[kWeights], product.dtype);
  in.expect_optional(kBias, "the bias", product.dtype, {product.shape.back()});
  in.expect_optional(kResidual, "the residual", product.dtype, product.shape);
  expect_function(activation, product.dtype);
  return {std::move(product)};
}

Types infer(const op::MatMul& op, const Operands& in) {
  expect_min_rank("the left operand", in[0], 2);
  expect_min_rank("the right operand", in[1], 2);
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  const Dim& depth = b[b.size() - (op.transpose_b ? 1 : 2)];
  if (provably_different(a.back(), depth)) {
    throw invalid("cannot multiply {} by {}{}: the inner sizes are {} and {}", to_string(a),
                  op.transpose_b ? "the transpose of " : "", to_string(b), to_string(a.back()), to_string(depth));
  }
  Shape shape = broadcast(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b[b.size() - (op.transpose_b ? 2 : 1)]);
  return with_epilogue({in[0].dtype, std::move(shape)}, op.activation, in);
}

Types infer(const op::Attention& op, const Operands& in) {
  const Type& q = in.at_most(4)[0];
  expect_float("the query", q);
  expect_rank("the query", q, 4);
  expect_rank("the key", in[1], 4);
  expect_rank("the value", in[2], 4);
  const Shape& k = in[1].shape;
  expect_type("the key", in[1], q.dtype, {q.shape[0], k[1], k[2], q.shape[3]});
  expect_type("the value", in[2], q.dtype, {q.shape[0], k[1], k[2], in[2].shape[3]});

  const Dim& heads = q.shape[2];
  const Dim& groups = k[op.kv_heads_first ? 1 : 2];
  if (heads != groups && heads.is_constant() && groups.is_constant() &&
      (groups == 0 || heads.value() % groups.value() != 0)) {
    throw invalid("{} query heads cannot share {} key heads", heads.value(), groups.value());
  }
  if (const Type* mask = in.optional(3)) {
    expect_dtype("the mask", *mask, q.dtype);
    expect_broadcasts_to("the mask", mask->shape, {q.shape[0], heads, q.shape[1], k[op.kv_heads_first ? 2 : 1]});
  }
  return {{q.dtype, {q.shape[0], q.shape[1], heads, in[2].shape[3]}}};
}

Types infer(const op::EmbeddingBag& op, const Operands& in) {
  expect_float("the table", in.at_most(2)[0]);
  expect_rank("the table", in[0], 2);
  expect_indices("the indices", in[1]);
  expect_min_rank("the indices", in[1], 1);
  if (op.fn == op::ReduceFn::kProd) throw invalid("an embedding bag cannot multiply its rows");
  Type result{in[0].dtype, in[1].shape};
  result.shape.back() = in[0].shape[1];
  return {result};
}

Types infer(const op::Determinant& /*op*/, const Operands& in) {
  const Type& x = in.at_most(1)[0];
  expect_float("the input", x);
  expect_min_rank("the input", x, 2);
  if (provably_different(x.shape.back(), x.shape[x.rank() - 2])) {
    throw invalid("the matrices of {} are not square", to_string(x.shape));
  }
  return {{x.dtype, Shape(x.shape.begin(), x.shape.end() - 2)}};
}

Types infer(const op::Recurrent& op, const Operands& in) {
  const bool lstm = op.cell == op::Cell::kLstm;
  const bool gru = op.cell == op::Cell::kGru;
  const Type& x = in.at_most(lstm ? 8 : 6)[0];
  expect_float("the input", x);
  expect_rank("the input", x, 3);
  expect_rank("the recurrent weights", in[2], 3);
  const int64_t directions = op.direction == op::Direction::kBoth ? 2 : 1;
  const Dim& batch = x.shape[1];
  const Dim& hidden = in[2].shape[2];
  const Dim gates = hidden * (lstm ? 4 : gru ? 3 : 1);
  const Type state{x.dtype, {directions, batch, hidden}};

  expect_length("activations", op.activations.size(), directions * (lstm ? 3 : gru ? 2 : 1));
  for (const op::Unary& activation : op.activations) expect_function(activation, x.dtype);
  expect_type("the input weights", in[1], x.dtype, {directions, gates, x.shape[2]});
  expect_type("the recurrent weights", in[2], x.dtype, {directions, gates, hidden});
  in.expect_optional(3, "the bias", x.dtype, {directions, 2, gates});
  in.expect_optional(4, "the sequence lengths", DType::kI64, {batch});
  in.expect_optional(5, "the initial state", x.dtype, state.shape);
  in.expect_optional(6, "the initial cell", x.dtype, state.shape);
  in.expect_optional(7, "the peepholes", x.dtype, {directions, 3, hidden});

  Types results{{x.dtype, {x.shape[0], batch, directions, hidden}}, state};
  if (lstm) results.push_back(state);
  return results;
}

}  // namespace stretto::shape_rules
