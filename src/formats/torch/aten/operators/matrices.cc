// Products of vectors, matrices and tensors.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/einsum.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

Result matmul(Builder& b, const Call& c) { return b.matmul(c.value(0), c.value(1)); }
Result linear_layer(Builder& b, const Call& c) { return linear(b, c.value(0), c.value("weight"), c.optional("bias")); }

/// beta * self + alpha * product. A beta of 0 also hides a NaN.
Value* add_product(Builder& b, const Call& c, Value* product) {
  Value* y = times(b, c, product, "alpha");
  return c.real("beta") == 0 ? y : b.add(y, times(b, c, c.value(0), "beta"));
}

Result add_matmul(Builder& b, const Call& c) { return add_product(b, c, b.matmul(c.value(1), c.value(2))); }

Result add_matmul_and_activate(Builder& b, const Call& c) {
  Value* y = add_matmul(b, c).values[0];
  return c.flag("use_gelu") ? b.gelu(y) : relu(b, y);
}

Result add_summed_matmuls(Builder& b, const Call& c) {
  return add_product(b, c, b.reduce(op::ReduceFn::kSum, b.matmul(c.value(1), c.value(2)), {0}, false));
}

Value* outer_product(Builder& b, Value* x, Value* y) {
  const Values vectors = promote_all(b, {x, y});
  return b.mul(b.unsqueeze(vectors[0], {1}), vectors[1]);
}

Result outer(Builder& b, const Call& c) { return outer_product(b, c.value(0), c.value(1)); }
Result add_outer(Builder& b, const Call& c) { return add_product(b, c, outer_product(b, c.value(1), c.value(2))); }

Result einstein_sum(Builder& b, const Call& c) {
  return einsum(b, c.text("equation"), promote_all(b, c.values("tensors")));
}

/// The axes that are summed over go to the end, as one, behind one for all the others.
Value* as_rows(Builder& b, Value* x, Ints summed, Shape& kept) {
  for (int64_t& axis : summed) axis = normalize_axis(axis, x->rank());
  Ints order = iota(0, x->rank());
  std::erase_if(order, [&](int64_t axis) { return contains(summed, axis); });
  const Shape own = permute(x->shape(), order);
  kept = joined(std::move(kept), own);
  order.insert(order.end(), summed.begin(), summed.end());
  return b.reshape(b.transpose(x, order), {product(own), product(permute(x->shape(), summed))});
}

Value* contract(Builder& b, const Call& c, Ints first_axes, Ints second_axes) {
  Shape shape;
  Value* x = as_rows(b, c.value(0), std::move(first_axes), shape);
  Value* y = as_rows(b, c.value(1), std::move(second_axes), shape);
  return b.reshape(b.apply(op::MatMul{true}, {x, y}), std::move(shape));
}

Result tensordot(Builder& b, const Call& c) {
  return contract(b, c, c.integers("dims_self"), c.integers("dims_other"));
}

Result inner(Builder& b, const Call& c) {
  const Ints axes = c.tensor(0).rank() == 0 || c.tensor(1).rank() == 0 ? Ints() : Ints{-1};
  return contract(b, c, axes, axes);
}

Result bilinear(Builder& b, const Call& c) {
  Value* y = einsum(b, "...i,oij,...j->...o", {c.value(0), c.value("weight"), c.value(1)});
  return c.has("bias") ? b.add(y, c.value("bias")) : y;
}

Result kronecker(Builder& b, const Call& c) {
  const Values factors = promote_all(b, {c.value(0), c.value(1)});
  Shape first;
  Shape second;
  Shape merged;
  for (int64_t axis = -std::max(factors[0]->rank(), factors[1]->rank()); axis < 0; ++axis) {
    const auto size = [&](const Value* x) { return x->rank() >= -axis ? x->size(axis) : 1; };
    first = joined(std::move(first), {size(factors[0]), 1});
    second = joined(std::move(second), {1, size(factors[1])});
    merged.push_back(size(factors[0]) * size(factors[1]));
  }
  return b.reshape(b.mul(b.reshape(factors[0], first), b.reshape(factors[1], second)), merged);
}

Result cross(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Value* y = c.value(1);
  int64_t axis = c.has("dim") ? c.integer("dim") : 0;
  while (!c.has("dim") && b.assume_constant(is_equal(x->size(axis), 3), "the axis of size 3") == 0) ++axis;
  const auto turned = [&](Value* z, const Shape& order) { return b.gather(z, b.sizes(order), axis); };
  return b.sub(b.mul(turned(x, {1, 2, 0}), turned(y, {2, 0, 1})), b.mul(turned(x, {2, 0, 1}), turned(y, {1, 2, 0})));
}

Result determinant(Builder& b, const Call& c) { return b.apply(op::Determinant{}, {c.value(0)}); }
Result trace(Builder& /*b*/, const Call& c) { return c.apply("aten::sum", {c.apply("aten::diagonal", {c.item(0)})}); }

constexpr auto kOperators = std::to_array<Operator>({
    {"matmul|linalg_matmul(Tensor self, Tensor other)", matmul},
    {"mm|bmm(Tensor self, Tensor mat2)", matmul},
    {"mv(Tensor self, Tensor vec)", matmul},
    {"dot(Tensor self, Tensor tensor)", matmul},
    {"linear(Tensor input, Tensor weight, Tensor? bias=None)", linear_layer},
    {"addmm(Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1)", add_matmul},
    {"addmv(Tensor self, Tensor mat, Tensor vec, Scalar beta=1, Scalar alpha=1)", add_matmul},
    {"baddbmm(Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1)", add_matmul},
    {"addbmm(Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1)", add_summed_matmuls},
    {"_addmm_activation(Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1, bool use_gelu=False)",
     add_matmul_and_activate},
    {"outer|ger(Tensor self, Tensor vec2)", outer},
    {"addr(Tensor self, Tensor vec1, Tensor vec2, Scalar beta=1, Scalar alpha=1)", add_outer},
    {"inner(Tensor self, Tensor other)", inner},
    {"tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other)", tensordot},
    {"einsum(str equation, Tensor[] tensors, int[]? path=None)", einstein_sum},
    {"bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None)", bilinear},
    {"kron(Tensor self, Tensor other)", kronecker},
    {"cross(Tensor self, Tensor other, int? dim=None)", cross},
    {"linalg_cross(Tensor self, Tensor other, int dim=-1)", cross},
    {"det(Tensor self)", determinant},
    {"linalg_det(Tensor A)", determinant},
    {"trace(Tensor self)", trace},
});

}  // namespace

Operators matrix_operators() { return kOperators; }

}  // namespace stretto::torch
