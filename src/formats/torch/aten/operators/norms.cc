// Lengths of vectors and matrices, and distances between vectors.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::ReduceFn;

Value* subject(const Call& c) { return c.operand(0, c.dtype_or(c.tensor(0).dtype())); }

Value* norm_along(Builder& b, const Call& c, Value* x, double p) {
  const Ints axes = reduced_axes(c, x->rank());
  return finish_reduction(b, c, vector_norm(b, x, p, axes), axes);
}

Result norm(Builder& b, const Call& c) { return norm_along(b, c, subject(c), c.has(1) ? c.real(1) : 2); }
Result frobenius_norm(Builder& b, const Call& c) { return norm_along(b, c, subject(c), 2); }

Result matrix_norm(Builder& b, const Call& c) {
  if (c.item("ord").is<std::string>()) return c.choice<Converter>("ord", {{"fro", frobenius_norm}})(b, c);
  Value* x = subject(c);
  const Ints axes = c.has("dim") ? c.integers("dim") : iota(0, x->rank());
  const double p = c.real("ord");
  if (axes.size() != 2) throw invalid("the norm of a matrix needs two axes, not {}", to_string(axes));
  if (std::abs(p) != 1 && !std::isinf(p)) throw unsupported("the norm of order {} needs singular values", p);
  const size_t summed = std::isinf(p) ? 1 : 0;
  Value* sums = vector_norm(b, x, 1, {axes[summed]});
  return finish_reduction(b, c, b.reduce(p > 0 ? ReduceFn::kMax : ReduceFn::kMin, sums, {axes[1 - summed]}), axes);
}

Result any_norm(Builder& b, const Call& c) {
  return c.has("ord") && reduced_axes(c, c.tensor(0).rank()).size() == 2 ? matrix_norm(b, c) : norm(b, c);
}

/// Over all the axes but one. As in PyTorch's weight normalisation, -1 spares none.
Value* norm_except(Builder& b, Value* x, double p, int64_t spared) {
  Ints axes = iota(0, x->rank());
  if (spared != -1) std::erase(axes, normalize_axis(spared, x->rank()));
  Value* norms = vector_norm(b, x, p, axes);
  return spared == -1 ? b.reshape(norms, {}) : norms;
}

Result norm_except_dim(Builder& b, const Call& c) {
  return norm_except(b, c.value(0), c.real("pow"), c.integer("dim"));
}

Result weight_norm_and_norms(Builder& b, const Call& c) {
  Value* norms = norm_except(b, c.value("v"), 2, c.integer("dim"));
  return Values{b.mul(c.value("v"), b.div(c.value("g"), norms)), norms};
}

Result weight_norm(Builder& b, const Call& c) { return weight_norm_and_norms(b, c).values[0]; }

Result renorm(Builder& b, const Call& c) {
  return limit_norms(b, c.value(0), c.real("p"), c.axis("dim", c.tensor(0).rank()), c.real("maxnorm"));
}

Result distance(Builder& b, const Call& c) { return norm_along(b, c, b.sub(c.value(0), c.value(1)), c.real("p")); }

Result pairwise_distance(Builder& b, const Call& c) {
  Value* gaps = b.add(b.sub(c.value(0), c.value(1)), c.real("eps"));
  return finish_reduction(b, c, vector_norm(b, gaps, c.real("p"), {-1}), {-1});
}

Value* all_distances(Builder& b, Value* x, Value* y, double p) {
  return b.squeeze(vector_norm(b, b.sub(b.unsqueeze(x, {-2}), b.unsqueeze(y, {-3})), p, {-1}), {-1});
}

/// By |x|^2 - 2 x y + |y|^2, which needs no tensor of all the differences. It is in float64, as the terms cancel.
Value* euclidean_distances(Builder& b, Value* x, Value* y) {
  const DType dtype = x->dtype();
  x = b.cast(x, DType::kF64);
  y = b.cast(y, DType::kF64);
  const auto squares = [&](Value* z) { return b.reduce(ReduceFn::kSum, b.mul(z, z), {-1}); };
  Value* sums = b.add(squares(x), b.move_axis(squares(y), -1, -2));
  return b.cast(b.sqrt(b.max(b.sub(sums, b.mul(b.apply(op::MatMul{true}, {x, y}), 2)), 0)), dtype);
}

Result cross_distances(Builder& b, const Call& c) {
  const double p = c.has("p") ? c.real("p") : 2;
  return p == 2 ? euclidean_distances(b, c.value(0), c.value(1)) : all_distances(b, c.value(0), c.value(1), p);
}

Result distances_within(Builder& b, const Call& c) {
  Value* x = c.value(0);
  const Dim pairs = x->size(0) * x->size(0);
  Value* above = b.less(0, diagonal_offsets(b, x->size(0), x->size(0)));
  return compress(b, b.reshape(all_distances(b, x, x, c.real("p")), {pairs}), b.reshape(above, {pairs}), 0);
}

Result cosine_similarity(Builder& b, const Call& c) {
  const Shape shape = broadcast(c.tensor(0).shape(), c.tensor(1).shape());
  const Ints axes{c.integer("dim")};
  const auto direction = [&](Key key) {
    Value* x = b.expand(c.operand(key, float_type(result_type({c.item(0), c.item(1)}))), shape);
    return b.div(x, b.max(vector_norm(b, x, 2, axes), c.real("eps")));
  };
  return b.reduce(ReduceFn::kSum, b.mul(direction(0), direction(1)), axes, false);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"norm(Tensor self, Scalar? p=2, int[1] dim=[], bool keepdim=False, int? dtype=None)", norm},
    {"linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, int? dtype=None)", norm},
    {"frobenius_norm(Tensor self, int[1] dim=[], bool keepdim=False)", frobenius_norm},
    {"linalg_matrix_norm(Tensor self, Any ord='fro', int[] dim=[-2,-1], bool keepdim=False, int? dtype=None)",
     matrix_norm},
    {"linalg_norm(Tensor self, Any ord=None, int[1]? dim=None, bool keepdim=False, int? dtype=None)", any_norm},
    {"norm_except_dim(Tensor v, int pow=2, int dim=0)", norm_except_dim},
    {"_weight_norm(Tensor v, Tensor g, int dim=0)", weight_norm},
    {"_weight_norm_interface(Tensor v, Tensor g, int dim=0)", weight_norm_and_norms},
    {"renorm(Tensor self, Scalar p, int dim, Scalar maxnorm)", renorm},
    {"dist(Tensor self, Tensor other, Scalar p=2)", distance},
    {"pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-6, bool keepdim=False)", pairwise_distance},
    {"cdist|_cdist_forward(Tensor x1, Tensor x2, float p=2.0, int? compute_mode=None)", cross_distances},
    {"_euclidean_dist(Tensor x1, Tensor x2)", cross_distances},
    {"pdist|_pdist_forward(Tensor self, float p=2.0)", distances_within},
    {"cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-8)", cosine_similarity},
});

}  // namespace

Operators norm_operators() { return kOperators; }

}  // namespace stretto::torch
