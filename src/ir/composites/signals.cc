// Transforms are matrix products, which every back end is fast at. Long ones are first split as in Cooley and Tukey.
#include "ir/composites/signals.h"

#include <numbers>

#include "base/error.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

using op::UnaryFn;

constexpr double kTurn = 2 * std::numbers::pi;
// The matrix of a transform of this length takes 4 MiB.
constexpr int64_t kMaxDirectLength = 512;
// Up to here float64 costs next to nothing, and lets frequencies that cancel come out as 0, as they do in an FFT.
constexpr int64_t kMaxPreciseLength = 32;
// Bounds the search for a factor. A longer signal would not fit in memory.
constexpr int64_t kMaxFactor = 1 << 20;

struct Complex {
  Value* real;
  Value* imaginary;
};

/// [rows, columns]: exp(sign * 2 pi i * row * column / period).
Complex roots_of_unity(Builder& b, const Dim& rows, const Dim& columns, const Dim& period, double sign, DType dtype) {
  Value* steps = b.binary(op::BinaryFn::kMod, b.mul(positions(b, rows, 0, 2), b.iota(columns)), b.size(period));
  Value* angles = b.mul(b.div(b.cast(steps, DType::kF64), b.size(period, DType::kF64)), sign * kTurn);
  return {b.cast(b.unary(UnaryFn::kCos, angles), dtype), b.cast(b.unary(UnaryFn::kSin, angles), dtype)};
}

/// The greatest factor of a long, fixed length that is no more than its root. Otherwise 1.
int64_t splitting_factor(const Dim& length) {
  if (!length.is_constant() || length.value() <= kMaxDirectLength) return 1;
  int64_t factor = std::min(static_cast<int64_t>(std::sqrt(static_cast<double>(length.value()))), kMaxFactor);
  while (length.value() % factor != 0) --factor;
  return factor;
}

/// [..., length, parts] -> the first `count` frequencies, [..., count, 2].
Value* transform(Builder& b, Value* x, const Dim& count, double sign) {
  const Dim length = x->size(-2);
  const int64_t rank = x->rank();
  if (const int64_t inner = splitting_factor(length); inner > 1) {
    const Dim outer = floor_div(length, inner);
    const Values y =
        split(b, transform(b, b.move_axis(split_axis(b, x, -2, {outer, inner}), -2, -3), outer, sign), -1, {1, 1});
    const Complex roots = roots_of_unity(b, inner, outer, length, sign, x->dtype());
    Value* cos = b.unsqueeze(roots.real, {2});
    Value* sin = b.unsqueeze(roots.imaginary, {2});
    Value* turned =
        b.concat({b.sub(b.mul(y[0], cos), b.mul(y[1], sin)), b.add(b.mul(y[0], sin), b.mul(y[1], cos))}, -1);
    Value* all = b.move_axis(transform(b, b.move_axis(turned, -2, -3), inner, sign), -2, -3);
    return b.slice(merge_axes(b, all, rank - 2, rank), -2, 0, count);
  }
  const Complex roots = roots_of_unity(b, length, count, length, sign, x->dtype());
  Values rows{stack(b, {roots.real, roots.imaginary}, -1)};
  if (x->size(-1) == 2) rows.push_back(stack(b, {b.unary(UnaryFn::kNeg, roots.imaginary), roots.real}, -1));
  Value* matrix = b.reshape(stack(b, rows, 1), {length * x->size(-1), count * 2});
  return split_axis(b, b.matmul(merge_axes(b, x, rank - 2, rank), matrix), -1, {count, 2});
}

Value* with_length(Builder& b, Value* x, int64_t axis, const Dim& length) {
  return pad_axis(b, x, axis, 0, length - x->size(axis));
}

Value* transform_axis(Builder& b, Value* x, int64_t axis, const Dim& length, const Dim& count, bool inverse) {
  const int64_t parts = b.assume_constant(x->size(-1), "whether the signal is complex");
  if ((parts != 1 && parts != 2) || normalize_axis(axis, x->rank()) == x->rank() - 1) {
    throw invalid("the last axis of {} must hold 1 or 2 parts of a number, and no signal", to_string(x->shape()));
  }
  if (provably_less(length, 1)) throw invalid("cannot transform a signal of length {}", to_string(length));
  Value* wide = provably_at_most(length, kMaxPreciseLength) ? b.cast(x, DType::kF64) : widen(b, x);
  Value* signals = b.move_axis(with_length(b, split_axis(b, wide, -1, {parts}), axis, length), axis, -2);
  Value* y = transform(b, signals, count, inverse ? 1 : -1);
  if (inverse) y = b.div(y, b.size(length, y->dtype()));
  return b.cast(b.move_axis(y, -2, axis), x->dtype());
}

}  // namespace

Value* fourier(Builder& b, Value* x, int64_t axis, const Dim& length, bool inverse) {
  return transform_axis(b, x, axis, length, length, inverse);
}

Value* half_spectrum(Builder& b, Value* x, int64_t axis, const Dim& length) {
  return transform_axis(b, x, axis, length, floor_div(length, 2) + 1, false);
}

Value* from_half_spectrum(Builder& b, Value* x, int64_t axis, const Dim& length) {
  // Each frequency that has a mirror image stands for both, and their imaginary parts cancel.
  const Dim count = floor_div(length, 2) + 1;
  Value* doubled = b.mul(positions(b, count, axis, x->rank()), 2);
  Value* is_paired = b.min(b.less(0, doubled), b.less(doubled, b.size(length)));
  Value* weighted = b.mul(with_length(b, x, axis, count), b.add(b.cast(is_paired, x->dtype()), 1));
  return b.slice(fourier(b, weighted, axis, length, true), -1, 0, 1);
}

Value* frames(Builder& b, Value* x, const Dim& length, const Dim& step) {
  Value* starts = b.mul(positions(b, floor_div(x->size(1) - length, step) + 1, 0, 2), b.size(step));
  return b.gather(x, b.add(starts, b.iota(length)), 1);
}

Value* cosine_window(Builder& b, const Dim& length, bool periodic, const std::array<double, 3>& coefficients) {
  Value* period = b.size(periodic ? length : length - 1, DType::kF64);
  Value* angles = b.div(b.mul(b.cast(b.iota(length), DType::kF64), kTurn), period);
  Value* window = b.sub(coefficients[0], b.mul(b.unary(UnaryFn::kCos, angles), coefficients[1]));
  return coefficients[2] == 0 ? window
                              : b.add(window, b.mul(b.unary(UnaryFn::kCos, b.mul(angles, 2)), coefficients[2]));
}

}  // namespace stretto
