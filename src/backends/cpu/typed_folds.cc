// Plain loops, for the compiler to vectorise.
#include "backends/cpu/typed_folds.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

using op::ReduceFn;

template <ReduceFn Fn, typename T>
struct Fold {
  /// Extremes need no more bits than the elements have.
  using Total = std::conditional_t<Fn == ReduceFn::kMin || Fn == ReduceFn::kMax, T,
                                   std::conditional_t<std::is_integral_v<T>, int64_t, double>>;

  static constexpr Total kStart = Fn == ReduceFn::kMin    ? std::numeric_limits<Total>::max()
                                  : Fn == ReduceFn::kMax  ? std::numeric_limits<Total>::lowest()
                                  : Fn == ReduceFn::kProd ? 1
                                                          : 0;

  static Total step(Total total, T element) {
    const auto x = convert<Total>(element);
    if constexpr (Fn == ReduceFn::kMin) return std::min(total, x);
    if constexpr (Fn == ReduceFn::kMax) return std::max(total, x);
    return Fn == ReduceFn::kProd ? scalar::mul(total, x) : scalar::add(total, x);
  }

  static void rows(const void* x, MatrixShape shape, int64_t* out) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      const T* elements = static_cast<const T*>(x) + (row * shape.stride);
      Total total = kStart;
      for (int64_t i = 0; i < shape.columns; ++i) total = step(total, elements[i]);
      out[row] = convert<int64_t>(total);
    }
  }

  static void columns(const void* x, MatrixShape shape, int64_t* out) {
    std::array<Total, kFoldColumns> totals;
    totals.fill(kStart);
    for (int64_t row = 0; row < shape.rows; ++row) {
      const T* elements = static_cast<const T*>(x) + (row * shape.stride);
      for (int64_t i = 0; i < shape.columns; ++i) totals[i] = step(totals[i], elements[i]);
    }
    for (int64_t i = 0; i < shape.columns; ++i) out[i] = convert<int64_t>(totals[i]);
  }

  static void scan(const void* x, MatrixShape shape, void* out) {
    const auto advance = [&](Total& total, int64_t at) {
      total = step(total, static_cast<const T*>(x)[at]);
      static_cast<T*>(out)[at] = convert<T>(total);
    };
    if (shape.columns == 1) {
      Total total = kStart;  // In a register, since each step waits for the last.
      for (int64_t row = 0; row < shape.rows; ++row) advance(total, row * shape.stride);
      return;
    }
    std::array<Total, kFoldColumns> totals;
    totals.fill(kStart);
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t i = 0; i < shape.columns; ++i) advance(totals[i], (row * shape.stride) + i);
    }
  }
};

template <ReduceFn Fn, typename T>
constexpr IntegerFolds kFolds{Fold<Fn, T>::rows, Fold<Fn, T>::columns};

/// A caller's bool may be any byte, so it is read as one.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

}  // namespace

IntegerFolds integer_folds(ReduceFn fn, DType dtype) {
  return with_type(dtype, [&]<typename T>(T) -> IntegerFolds {
    if constexpr (std::is_integral_v<T>) {
      switch (fn) {
        case ReduceFn::kProd: return kFolds<ReduceFn::kProd, Stored<T>>;
        case ReduceFn::kMin: return kFolds<ReduceFn::kMin, Stored<T>>;
        case ReduceFn::kMax: return kFolds<ReduceFn::kMax, Stored<T>>;
        default: return kFolds<ReduceFn::kSum, Stored<T>>;
      }
    }
    throw internal_error("{} is not an integer type", name(dtype));
  });
}

ScanFunction column_scan(ReduceFn fn, DType dtype) {
  return with_type(dtype, [&]<typename T>(T) {
    return fn == ReduceFn::kProd ? Fold<ReduceFn::kProd, Stored<T>>::scan : Fold<ReduceFn::kSum, Stored<T>>::scan;
  });
}

}  // namespace stretto::cpu
