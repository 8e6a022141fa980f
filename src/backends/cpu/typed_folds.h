// Reductions of integers, and running sums and products of any number.
#pragma once

#include "backends/cpu/simd/reductions.h"

namespace stretto::cpu {

/// The most columns that the functions along columns take at a time.
inline constexpr int64_t kFoldColumns = 64;

/// Each widens its results to 64 bits. A mean is left as a sum.
struct IntegerFolds {
  void (*rows)(const void* x, MatrixShape shape, int64_t* out);
  void (*columns)(const void* x, MatrixShape shape, int64_t* out);
};

/// For integers and bools.
IntegerFolds integer_folds(op::ReduceFn fn, DType dtype);

/// Runs down each column. `out` is laid out like x.
using ScanFunction = void (*)(const void* x, MatrixShape shape, void* out);

ScanFunction column_scan(op::ReduceFn fn, DType dtype);

}  // namespace stretto::cpu
