#include "backends/cpu/simd/reductions.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reductions.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

using op::ReduceFn;

// Long sums are made of partial sums of this many terms in each lane, which keeps their rounding error small.
constexpr int64_t kPartialTerms = 128;

struct Same {
  HWY_INLINE V operator()(V x) const { return x; }
};
struct Add {
  static constexpr float kNeutral = 0;
  HWY_INLINE V operator()(V a, V b) const { return a + b; }
};
struct Multiply {
  static constexpr float kNeutral = 1;
  HWY_INLINE V operator()(V a, V b) const { return a * b; }
};
struct Minimum {
  static constexpr float kNeutral = kInfinity;
  HWY_INLINE V operator()(V a, V b) const { return minimum(a, b); }
};
struct Maximum {
  static constexpr float kNeutral = -kInfinity;
  HWY_INLINE V operator()(V a, V b) const { return maximum(a, b); }
};
/// Quicker than Maximum, but it passes over NaN.
struct Peak {
  HWY_INLINE V operator()(V a, V b) const { return at_least(a, b); }
};

/// fold(), in parts.
template <typename Combine, typename Term = Same>
HWY_INLINE V fold_long(const float* x, int64_t count, float filler = Combine::kNeutral, const Term& term = {}) {
  constexpr int64_t kPart = 4 * kLanes * kPartialTerms;
  V total = splat(Combine::kNeutral);
  for (int64_t i = 0; i < count; i += kPart) {
    total = Combine()(total, fold(x + i, std::min(kPart, count - i), filler, term, Combine()));
  }
  return total;
}

template <typename Combine>
void reduce_rows_with(const float* x, MatrixShape shape, float divisor, float* out) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    const V lanes = fold_long<Combine>(x + (row * shape.stride), shape.columns);
    if constexpr (std::is_same_v<Combine, Add>) {
      out[row] = sum_of_lanes(lanes) / divisor;
    } else {
      alignas(64) float parts[kLanes];
      store(lanes, parts);
      V total = splat(parts[0]);
      for (int64_t i = 1; i < kLanes; ++i) total = Combine()(total, splat(parts[i]));
      out[row] = hn::GetLane(total);
    }
  }
}

/// `Vectors` vectors of columns, or if that is 0, the `shape.columns` that do not fill one.
template <typename Combine, int Vectors>
HWY_INLINE void reduce_strip(const float* x, MatrixShape shape, float divisor, float* out) {
  constexpr int kCount = std::max(Vectors, 1);
  V totals[kCount];
  V parts[kCount];
  STRETTO_UNROLL
  for (int v = 0; v < kCount; ++v) totals[v] = splat(Combine::kNeutral);
  for (int64_t first = 0; first < shape.rows; first += kPartialTerms) {
    STRETTO_UNROLL
    for (int v = 0; v < kCount; ++v) parts[v] = splat(Combine::kNeutral);
    for (int64_t row = first; row < std::min(first + kPartialTerms, shape.rows); ++row) {
      const float* at = x + (row * shape.stride);
      STRETTO_UNROLL
      for (int v = 0; v < kCount; ++v) {
        parts[v] = Combine()(parts[v], Vectors > 0 ? load(at + (v * kLanes)) : load_first(at, shape.columns));
      }
    }
    STRETTO_UNROLL
    for (int v = 0; v < kCount; ++v) totals[v] = Combine()(totals[v], parts[v]);
  }
  STRETTO_UNROLL
  for (int v = 0; v < kCount; ++v) {
    const V result = totals[v] / splat(divisor);
    Vectors > 0 ? store(result, out + (v * kLanes)) : store_first(result, out, shape.columns);
  }
}

template <typename Combine>
void reduce_columns_with(const float* x, MatrixShape shape, float divisor, float* out) {
  if (shape.columns < kLanes) return reduce_strip<Combine, 0>(x, shape, divisor, out);
  int64_t column = 0;
  for (; column + (4 * kLanes) <= shape.columns; column += 4 * kLanes) {
    reduce_strip<Combine, 4>(x + column, shape, divisor, out + column);
  }
  for (; column < shape.columns; column += kLanes) {
    const int64_t at = std::min(column, shape.columns - kLanes);
    reduce_strip<Combine, 1>(x + at, shape, divisor, out + at);
  }
}

template <bool AlongRows>
void reduce(ReduceFn fn, const float* x, MatrixShape shape, float* out) {
  const float divisor = fn == ReduceFn::kMean ? static_cast<float>(AlongRows ? shape.columns : shape.rows) : 1;
  const auto with = [&]<typename Combine>(Combine) {
    (AlongRows ? reduce_rows_with<Combine> : reduce_columns_with<Combine>)(x, shape, divisor, out);
  };
  switch (fn) {
    case ReduceFn::kProd: return with(Multiply());
    case ReduceFn::kMin: return with(Minimum());
    case ReduceFn::kMax: return with(Maximum());
    default: return with(Add());
  }
}

struct ShiftedExp {
  V peak;
  HWY_INLINE V operator()(V x) const { return exp_of_nonpositive(x - peak); }
};

/// (x - shift) * scale + offset.
struct Affine {
  V shift;
  V scale;
  V offset;
  HWY_INLINE V operator()(V x) const { return hn::MulAdd(x - shift, scale, offset); }
  HWY_INLINE V operator()(V x, V addend) const { return hn::MulAdd(x - shift, scale, addend); }
};

void softmax_rows(const float* x, MatrixShape shape, bool log, float* out) {
  const int64_t count = shape.columns;
  for (int64_t row = 0; row < shape.rows; ++row, x += shape.stride, out += shape.stride) {
    const V peak = hn::MaxOfLanes(kFloats, fold(x, count, -kInfinity, Same(), Peak()));
    if (log) {
      const float sum = sum_of_lanes(fold_long<Add>(x, count, -kInfinity, ShiftedExp{peak}));
      map(count, out, Affine{peak, splat(1), splat(-std::log(sum))}, x);
    } else {
      map(count, out, ShiftedExp{peak}, x);
      map(count, out, Affine{splat(0), splat(1 / sum_of_lanes(fold_long<Add>(out, count))), splat(0)}, out);
    }
  }
}

void attention_weights(float* x, MatrixShape shape, float scale, Mask mask, float* sums) {
  const int64_t whole = shape.columns / kLanes * kLanes;
  const int64_t rest = shape.columns - whole;
  const V factor = splat(scale);
  // Each pass goes over all rows, so that one row's loop overlaps the wait for the last row's reduction.
  for (int64_t row = 0; row < shape.rows; ++row) {
    float* scores = x + (row * shape.stride);
    const float* addends = mask.values + (row * mask.row_step);
    const V shared = splat(shape.columns > 0 ? *addends : 0);
    V peak = splat(-kInfinity);
    for (int64_t i = 0; i < whole; i += kLanes) {
      const V score = hn::MulAdd(load(scores + i), factor, mask.column_step != 0 ? load(addends + i) : shared);
      store(score, scores + i);
      peak = at_least(peak, score);
    }
    if (rest > 0) {
      const V addend = mask.column_step != 0 ? load_first(addends + whole, rest) : shared;
      const V score = hn::IfThenElse(hn::FirstN(kFloats, rest), hn::MulAdd(load(scores + whole), factor, addend),
                                     splat(-kInfinity));
      store(score, scores + whole);
      peak = at_least(peak, score);
    }
    sums[row] = hn::GetLane(hn::MaxOfLanes(kFloats, peak));
  }
  for (int64_t row = 0; row < shape.rows; ++row) {
    float* scores = x + (row * shape.stride);
    const ShiftedExp power_of{splat(sums[row])};
    V sum = splat(0);
    for (int64_t i = 0; i < shape.columns; i += kLanes) {
      const V power = power_of(load(scores + i));
      store(power, scores + i);
      sum = sum + power;
    }
    sums[row] = sum_of_lanes(sum);
  }
}

void divide_rows(float* x, MatrixShape shape, const float* divisors) {
  for (int64_t row = 0; row < shape.rows; ++row, x += shape.stride) {
    map(shape.columns, x, Affine{splat(0), splat(1 / divisors[row]), splat(0)}, x);
  }
}

/// One vector of columns, of which only `width` exist if it is `Ragged`.
template <bool Ragged>
struct Strip {
  int64_t width;

  HWY_INLINE V get(const float* at) const { return Ragged ? load_first(at, width) : load(at); }
  HWY_INLINE void put(V x, float* at) const { Ragged ? store_first(x, at, width) : store(x, at); }

  HWY_INLINE void softmax(const float* x, MatrixShape shape, bool logarithm, float* out) const {
    const int64_t end = shape.rows * shape.stride;
    V peak = splat(-kInfinity);
    for (int64_t i = 0; i < end; i += shape.stride) peak = at_least(peak, get(x + i));
    V sum = splat(0);
    for (int64_t i = 0; i < end; i += shape.stride) {
      const V shifted = get(x + i) - peak;
      const V power = exp_of_nonpositive(shifted);
      sum = sum + power;
      put(logarithm ? shifted : power, out + i);
    }
    const Affine finish = logarithm ? Affine{log(sum), splat(1), splat(0)} : Affine{splat(0), splat(1) / sum, splat(0)};
    for (int64_t i = 0; i < end; i += shape.stride) put(finish(get(out + i)), out + i);
  }
};

void softmax_columns(const float* x, MatrixShape shape, bool log, float* out) {
  int64_t column = 0;
  for (; column + kLanes <= shape.columns; column += kLanes)
    Strip<false>{kLanes}.softmax(x + column, shape, log, out + column);
  if (column < shape.columns) Strip<true>{shape.columns - column}.softmax(x + column, shape, log, out + column);
}

struct SquaredDistance {
  V mean;
  HWY_INLINE V operator()(V x) const { return (x - mean) * (x - mean); }
};

struct Standardize {
  V mean;
  V factor;
  HWY_INLINE V operator()(V x) const { return (x - mean) * factor; }
  HWY_INLINE V operator()(V x, V scale) const { return (*this)(x)*scale; }
  HWY_INLINE V operator()(V x, V scale, V bias) const { return hn::MulAdd((*this)(x), scale, bias); }
};

void layer_norm_rows(const op::LayerNorm& op, const float* x, MatrixShape shape, const float* scale, const float* bias,
                     float* out) {
  const int64_t count = shape.columns;
  const auto divisor = static_cast<float>(count);
  for (int64_t row = 0; row < shape.rows; ++row, x += shape.stride, out += shape.stride) {
    // Two passes: the mean of squares less the squared mean would cancel where the mean is large.
    const float mean = op.center ? sum_of_lanes(fold_long<Add>(x, count)) / divisor : 0;
    const float variance = sum_of_lanes(fold_long<Add>(x, count, mean, SquaredDistance{splat(mean)})) / divisor;
    const Standardize standardize{splat(mean), splat(1 / std::sqrt(variance + op.epsilon))};
    if (scale != nullptr && bias != nullptr) {
      map(count, out, standardize, x, scale, bias);
    } else if (scale != nullptr) {
      map(count, out, standardize, x, scale);
    } else if (bias != nullptr) {
      map(count, out, Affine{standardize.mean, standardize.factor, splat(0)}, x, bias);
    } else {
      map(count, out, standardize, x);
    }
  }
}

constexpr ReductionKernels kKernels{reduce<true>,      reduce<false>, softmax_rows,   softmax_columns,
                                    attention_weights, divide_rows,   layer_norm_rows};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const ReductionKernels& reduction_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
