// Operations along axes, and products of tensors.
#include <array>

#include "formats/keras/operations/forwarding.h"
#include "formats/keras/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/einsum.h"
#include "ir/composites/indexing.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using enum op::ReduceFn;
using op::ReduceFn;

/// None means all.
Ints axes_of(const Call& call, const Value* x) {
  return call["axis"].is_none() ? iota(0, x->rank()) : sorted_axes(call["axis"], x->rank());
}

/// From a result that has size 1 along the axes.
Value* finish(Builder& b, const Call& call, Value* y) {
  return call["keepdims"].flag() ? y : b.squeeze(y, axes_of(call, y));
}

/// Keras counts in int32 what is narrower.
Value* summand(Builder& b, const Call& call) {
  Value* x = call.input();
  const bool is_narrow = !is_float(x->dtype()) && size_of(x->dtype()) < 4 && call.since(kKeras3);
  return b.cast(x, call["dtype"].dtype(is_narrow ? (is_unsigned(x->dtype()) ? DType::kU32 : DType::kI32) : x->dtype()));
}

Value* reduced(Builder& b, const Call& call, ReduceFn fn, Value* x) {
  return finish(b, call, b.reduce(fn, x, axes_of(call, x)));
}

template <ReduceFn Fn>
Results accumulate(Builder& b, const Call& call) {
  return reduced(b, call, Fn, summand(b, call));
}

template <ReduceFn Fn>
Results extreme(Builder& b, const Call& call) {
  Value* y = reduced(b, call, Fn, call.input());
  if (call["initial"].is_none()) return y;
  return b.binary(Fn == kMax ? op::BinaryFn::kMax : op::BinaryFn::kMin, y, call["initial"].real());
}

template <ReduceFn Fn>
Results logical(Builder& b, const Call& call) {
  return reduced(b, call, Fn, b.cast(call.input(), DType::kBool));
}

Results mean(Builder& b, const Call& call) {
  return reduced(b, call, kMean, call.since(kKeras3) ? call.real_input() : call.input());
}

Results count_nonzero(Builder& b, const Call& call) {
  const DType dtype = call["dtype"].dtype(call.since(kKeras3) ? DType::kI32 : DType::kI64);
  return reduced(b, call, kSum, b.cast(b.cast(call.input(), DType::kBool), dtype));
}

Results mean_and_variance(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const auto [mean, variance] = moments(b, widen(b, x), axes_of(call, x));
  return Values{b.cast(finish(b, call, mean), x->dtype()), b.cast(finish(b, call, variance), x->dtype())};
}

Results variance(Builder& b, const Call& call) { return mean_and_variance(b, call)[1]; }
Results deviation(Builder& b, const Call& call) { return b.sqrt(mean_and_variance(b, call)[1].value); }

Results logsumexp(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return finish(b, call, log_sum_exp(b, x, axes_of(call, x)));
}

/// With size 1 along the axes.
Value* vector_norm(Builder& b, Value* x, const Ints& axes, double order) {
  if (std::isinf(order)) return b.reduce(order > 0 ? kMax : kMin, b.unary(op::UnaryFn::kAbs, x), axes);
  if (order == 0) return b.reduce(kSum, b.cast(b.cast(x, DType::kBool), x->dtype()), axes);
  return p_norm(b, x, order, [&](Value* terms) { return b.reduce(kSum, terms, axes); });
}

Results norm(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const Ints axes = axes_of(call, x);
  const Item& order = call["ord"];
  const bool is_euclidean = order.is_none() || order == "euclidean" || order == "fro";
  const bool is_of_matrices = axes.size() > 1 && (call.since(kKeras3) || !call["axis"].is_none());
  if (!is_euclidean && (is_of_matrices || !order.is_number()))
    throw unsupported("of the matrix norms, only Frobenius's is supported");
  return finish(b, call, vector_norm(b, x, axes, is_euclidean ? 2 : order.real()));
}

Results normalize(Builder& b, const Call& call) {
  Value* x = call.real_input();
  const double epsilon = call["epsilon"].real(kEpsilon);
  return b.div(x, b.max(vector_norm(b, x, axes_of(call, x), call["order"].real()), epsilon));
}

Results l2_normalize(Builder& b, const Call& call) {
  Value* x = call.real_input();
  return unit_length(b, x, axes_of(call, x), call["epsilon"].real());
}

/// Keras flattens where no axis is given, and TensorFlow takes the first.
Value* lined_up(Builder& b, const Call& call, Value* x) {
  return call["axis"].is_none() && call.since(kKeras3) ? merge_axes(b, x, 0, x->rank()) : x;
}

template <ReduceFn Fn>
Results running(Builder& b, const Call& call) {
  Value* x = lined_up(b, call, summand(b, call));
  return cumulative(b, Fn, x, normalize_axis(call["axis"].integer(0), x->rank()), call["exclusive"].flag(),
                    call["reverse"].flag());
}

template <bool Largest>
Results position_of(Builder& b, const Call& call) {
  Value* x = call.input();
  const int64_t axis = call["axis"].integer(0);
  Value* y = arg_extreme(b, lined_up(b, call, x), axis, Largest);
  y = !call["keepdims"].flag() ? b.squeeze(y, {axis}) : call["axis"].is_none() ? b.reshape(y, Shape(x->rank(), 1)) : y;
  return b.cast(y, call["output_type"].dtype(call.since(kKeras3) ? DType::kI32 : DType::kI64));
}

template <size_t Output>
Results sort(Builder& b, const Call& call) {
  Value* x = lined_up(b, call, call.input());
  const int64_t axis = normalize_axis(call["axis"].integer(-1), x->rank());
  Value* y = b.apply_all(op::TopK{x->size(axis), axis, call["direction"] == "DESCENDING"}, {x}).at(Output);
  return Output == 0 ? y : b.cast(y, DType::kI32);
}

// ---- Products ----

Results matmul(Builder& b, const Call& call) {
  Values x = call.operands(2);
  if (call["transpose_a"].flag()) x[0] = b.move_axis(x[0], -1, -2);
  if (call["transpose_b"].flag()) x[1] = b.move_axis(x[1], -1, -2);
  return b.matmul(x[0], x[1]);
}

Value* contract(Builder& b, const Values& x, const std::array<Ints, 2>& axes) {
  Values matrices;
  Shape shape;
  for (size_t i = 0; i < 2; ++i) {
    Ints order = iota(0, x[i]->rank());
    Ints summed = axes[i];
    for (int64_t& axis : summed) axis = normalize_axis(axis, x[i]->rank());
    std::erase_if(order, [&](int64_t axis) { return contains(summed, axis); });
    const Shape kept = permute(x[i]->shape(), order);
    order.insert(order.end(), summed.begin(), summed.end());
    matrices.push_back(b.reshape(b.transpose(x[i], order), {product(kept), product(permute(x[i]->shape(), summed))}));
    shape = joined(std::move(shape), kept);
  }
  return b.reshape(b.apply(op::MatMul{true}, matrices), shape);
}

Results tensordot(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  const Item& axes = call["axes"];
  if (!axes.is_number()) {
    if (axes.list().size() != 2) throw invalid("axes must be a number or a pair");
    return contract(b, x, {axes.list()[0].integers(), axes.list()[1].integers()});
  }
  const int64_t count = axes.integer();
  if (count < 0 || count > x[0]->rank()) throw invalid("cannot sum over {} axes", count);
  return contract(b, x, {iota(-count, 0), iota(0, count)});
}

Results dot(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  if (x[0]->rank() == 0 || x[1]->rank() == 0) return b.mul(x[0], x[1]);
  return contract(b, x, {Ints{-1}, Ints{x[1]->rank() == 1 ? -1 : -2}});
}

Results outer(Builder& b, const Call& call) {
  const Values x = call.operands(2);
  return b.mul(b.unsqueeze(merge_axes(b, x[0], 0, x[0]->rank()), {1}), merge_axes(b, x[1], 0, x[1]->rank()));
}

Results einstein_sum(Builder& b, const Call& call) {
  return einsum(b, call["subscripts"].text(), call.promoted(call.at(0)));
}

constexpr std::string_view kAlongAxes = "x axis|axes|reduction_indices keepdims|keep_dims initial dtype";
constexpr std::string_view kRunning = "x axis exclusive reverse dtype";
constexpr std::string_view kPosition = "x axis|dimension keepdims output_type";
constexpr std::string_view kSorting = "x axis=-1 direction stable";

constexpr auto kOperations = std::to_array<Definition>({
    {"Sum math.reduce_sum reduce_sum", accumulate<kSum>, kAlongAxes},
    {"Prod math.reduce_prod reduce_prod", accumulate<kProd>, kAlongAxes},
    {"Mean math.reduce_mean reduce_mean", mean, kAlongAxes},
    {"Max Amax math.reduce_max reduce_max", extreme<kMax>, kAlongAxes},
    {"Min Amin math.reduce_min reduce_min", extreme<kMin>, kAlongAxes},
    {"All math.reduce_all reduce_all", logical<kMin>, kAlongAxes},
    {"Any math.reduce_any reduce_any", logical<kMax>, kAlongAxes},
    {"CountNonzero math.count_nonzero", count_nonzero, kAlongAxes},
    {"Var math.reduce_variance", variance, kAlongAxes},
    {"Std math.reduce_std", deviation, kAlongAxes},
    {"Moments nn.moments", mean_and_variance, "x axis|axes keepdims|keep_dims synchronized"},
    {"Logsumexp math.reduce_logsumexp reduce_logsumexp", logsumexp, kAlongAxes},
    {"Norm norm", norm, "x ord axis keepdims|keep_dims"},
    {"Normalize", normalize, "x axis=-1 order=2 epsilon"},
    {"math.l2_normalize", l2_normalize, "x axis|dim epsilon=1e-12"},
    {"Cumsum math.cumsum", running<kSum>, kRunning},
    {"Cumprod math.cumprod", running<kProd>, kRunning},
    {"Argmax math.argmax argmax", position_of<true>, kPosition},
    {"Argmin math.argmin argmin", position_of<false>, kPosition},
    {"Sort sort", sort<0>, kSorting},
    {"Argsort argsort", sort<1>, kSorting},
    {"TopK math.top_k", forward<"TopKV2", 2>, "x k=1 sorted index_type is_stable"},
    {"Matmul linalg.matmul", matmul, "a|x1 b|x2 transpose_a|adjoint_a transpose_b|adjoint_b"},
    {"Tensordot tensordot", tensordot, "a|x1 b|x2 axes=2"},
    {"Dot", dot, "x1 x2"},
    {"Outer", outer, "x1 x2"},
    {"Einsum", einstein_sum, "*operands subscripts optimize"},
});

}  // namespace

Definitions reduction_operations() { return kOperations; }

}  // namespace stretto::keras
