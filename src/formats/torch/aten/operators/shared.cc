#include "formats/torch/aten/operators/shared.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "ir/composites/arithmetic.h"

namespace stretto::torch {
namespace {

using op::BinaryFn;
using op::ReduceFn;
using op::UnaryFn;

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_float(a) ? DType::kF32 : size_of(a) == 1 ? DType::kI16 : DType::kI64;
}

DType result_type(const Items& operands) {
  // Of tensors with axes, of those without, and of numbers.
  std::array<std::optional<DType>, 3> tiers;
  for (const Item& operand : operands) {
    const auto* tensor = operand.as<TensorRef>();
    const std::optional<DType> number = operand.number_type();
    if (tensor == nullptr && !number) continue;
    const DType dtype = tensor != nullptr ? tensor->dtype() : number == DType::kF64 ? DType::kF32 : *number;
    std::optional<DType>& tier = tiers.at(tensor == nullptr ? 2 : tensor->rank() == 0 ? 1 : 0);
    tier = promote(tier.value_or(dtype), dtype);
  }
  DType result = DType::kBool;
  for (const std::optional<DType>& tier : tiers) {
    if (tier && kind_of(*tier) > kind_of(result)) result = *tier;
  }
  return result;
}

Values promote_all(Builder& b, Values values) {
  DType dtype = DType::kBool;
  for (const Value* x : values) dtype = promote(dtype, x->dtype());
  for (Value*& x : values) x = b.cast(x, dtype);
  return values;
}

double greatest_finite(DType dtype) {
  switch (dtype) {
    case DType::kF16: return 0x1.ffcp15;
    case DType::kBF16: return 0x1.fep127;
    case DType::kF32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Value* floor_quotient(Builder& b, Value* x, Value* y) {
  const std::optional<Shape> top = known_sizes(x);
  const std::optional<Shape> bottom = known_sizes(y);
  if (top && bottom && top->size() == 1 && bottom->size() == 1 && bottom->at(0) != 0) {
    return b.reshape(b.size(floor_div(top->at(0), bottom->at(0)), x->dtype()), broadcast(x->shape(), y->shape()));
  }
  if (!is_float(x->dtype())) return b.div(b.sub(x, b.binary(BinaryFn::kMod, x, y)), y);
  // Flooring x / y would round twice: 1 // 0.1 is 9.
  Value* rest = b.binary(BinaryFn::kRem, x, y);
  Value* truncated = b.unary(UnaryFn::kRound, b.div(b.sub(x, rest), y));
  Value* is_above = b.less(b.mul(b.unary(UnaryFn::kSign, rest), y), 0);
  return b.select(b.equal(y, 0), b.div(x, y), b.sub(truncated, b.cast(is_above, x->dtype())));
}

Value* truncate(Builder& b, Value* x) {
  if (!is_float(x->dtype())) return x;
  return b.select(b.less(x, 0), b.unary(UnaryFn::kCeil, x), b.unary(UnaryFn::kFloor, x));
}

Value* angle_of(Builder& b, Value* y, Value* x) {
  // The reciprocal tells -0 from 0.
  const auto is_negative = [&](Value* z) { return b.less(b.add(z, b.div(1, z)), 0); };
  Value* diagonal = b.mul(b.unary(UnaryFn::kSign, y), b.unary(UnaryFn::kSign, x));
  Value* slope = b.select(b.equal(absolute(b, y), absolute(b, x)), diagonal, b.div(y, x));
  Value* half_turn = b.select(is_negative(y), b.scalar(x, -std::numbers::pi), b.scalar(x, std::numbers::pi));
  return b.add(b.unary(UnaryFn::kAtan, slope), b.select(is_negative(x), half_turn, b.scalar(x, 0)));
}

Value* times(Builder& b, const Call& c, Value* x, Key factor) {
  if (!c.has(factor)) return x;
  Value* number = c.operand(factor, x->dtype());
  if (known_sizes(number) == Shape{1} || (number->constant() != nullptr && c.real(factor) == 1)) return x;
  return x->dtype() == DType::kBool ? b.min(x, number) : b.mul(x, number);
}

Ints reduced_axes(const Call& c, int64_t rank) {
  Ints axes = c.item("dim").number_type() ? Ints{c.integer("dim")} : c.integers("dim");
  if (axes.empty() || rank == 0) return iota(0, rank);
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

Value* finish_reduction(Builder& b, const Call& c, Value* x, const Ints& axes) {
  return c.flag("keepdim") ? x : b.squeeze(x, axes);
}

Value* vector_norm(Builder& b, Value* x, double p, const Ints& axes) {
  const auto sum = [&](Value* y) { return b.reduce(ReduceFn::kSum, y, axes); };
  Value* wide = widen(b, x);
  Value* norm = nullptr;
  if (std::isinf(p)) {
    norm = b.reduce(p > 0 ? ReduceFn::kMax : ReduceFn::kMin, absolute(b, wide), axes);
  } else if (p == 0) {
    norm = sum(b.cast(not_equal(b, wide, 0), wide->dtype()));
  } else {
    norm = p > 0 ? p_norm(b, wide, p, sum) : b.div(1, p_norm(b, b.div(1, wide), -p, sum));
  }
  return b.cast(norm, x->dtype());
}

Value* limit_norms(Builder& b, Value* x, double p, int64_t axis, double limit) {
  constexpr double kEpsilon = 1e-7;
  Ints others = iota(0, x->rank());
  std::erase(others, axis);
  Value* norms = vector_norm(b, x, p, others);
  return b.mul(x, b.select(b.less(limit, norms), b.div(limit, b.add(norms, kEpsilon)), b.scalar(x, 1)));
}

Value* segment_numbers(Builder& b, Value* ends, const Dim& count) {
  Value* marks = b.apply(op::ScatterElements{0, op::ScatterFn::kAdd},
                         {b.full(DType::kI64, {count + 1}, 0), ends, b.full(DType::kI64, ends->shape(), 1)});
  return b.apply(op::Cumulative{}, {b.slice(marks, 0, 0, count)});
}

Value* linear(Builder& b, Value* x, Value* weights, Value* bias) {
  if (weights->rank() == 1) return bias != nullptr ? b.add(b.matmul(x, weights), bias) : b.matmul(x, weights);
  if (x->rank() == 1) return b.squeeze(linear(b, b.unsqueeze(x, {0}), weights, bias), {0});
  Value* y = b.apply(op::MatMul{true}, {x, weights});
  return bias != nullptr ? b.add(y, bias) : y;
}

int64_t spatial_rank(const Call& c) { return c.name().at(c.name().find_first_of("123")) - '0'; }

Value* to_image(Builder& b, Value* x, int64_t axes) {
  if (x->rank() == axes + 1) x = b.unsqueeze(x, {0});
  if (x->rank() != axes + 2) {
    throw invalid("expected an input of rank {} or {}, not the shape {}", axes + 1, axes + 2, to_string(x->shape()));
  }
  return b.to_channels_last(x);
}

Value* from_image(Builder& b, Value* image, const Value* original) {
  Value* y = b.to_channels_first(image);
  return y->rank() > original->rank() ? b.squeeze(y, {0}) : y;
}

Ints per_axis(Ints list, size_t rank) { return list.size() == 1 ? Ints(rank, list[0]) : list; }

Shape paddings(const Call& c, const op::Window& window) {
  Shape amounts = c.sizes("padding");
  if (amounts.size() <= 1) amounts.assign(window.kernel.size(), amounts.empty() ? 0 : Dim(amounts[0]));
  if (amounts.size() != window.kernel.size()) {
    throw invalid("the padding {} does not suit the kernel {}", to_string(amounts), to_string(window.kernel));
  }
  return amounts;
}

op::PadMode pad_mode(const Call& c, Key key) {
  using enum op::PadMode;
  return c.choice<op::PadMode>(
      key, {{"constant", kConstant}, {"reflect", kReflect}, {"replicate", kEdge}, {"circular", kWrap}});
}

void expect_inference(bool is_training, std::string_view what) {
  if (is_training) throw unsupported("{} is in training mode; call model.eval() before saving the model", what);
}

Result first_argument(Builder& /*b*/, const Call& c) { return c.item(0); }

}  // namespace stretto::torch
