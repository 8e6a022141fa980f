// Sums, softmax and normalisation along the rows or the columns of a matrix of floats.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ir/ops.h"

namespace stretto::cpu {

/// `rows` rows of `columns` floats, `stride` apart.
struct MatrixShape {
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

/// What is added to attention's scores. A step of 0 repeats it.
struct Mask {
  const float* values;
  int64_t row_step;
  int64_t column_step;  ///< 0 or 1.
};

/// Where there is an `out` of the input's shape, it may be the input.
struct ReductionKernels {
  /// out[row], or out[column].
  void (*reduce_rows)(op::ReduceFn fn, const float* x, MatrixShape shape, float* out);
  void (*reduce_columns)(op::ReduceFn fn, const float* x, MatrixShape shape, float* out);

  void (*softmax_rows)(const float* x, MatrixShape shape, bool log, float* out);
  void (*softmax_columns)(const float* x, MatrixShape shape, bool log, float* out);
  /// In place: the softmax of x * scale + mask along the rows, short of the division by each row's sum, which goes to
  /// `sums`. The stride is whole vectors, and the rest of a row's last vector is overwritten.
  void (*attention_weights)(float* x, MatrixShape shape, float scale, Mask mask, float* sums);
  /// In place: x[row][column] /= divisors[row].
  void (*divide_rows)(float* x, MatrixShape shape, const float* divisors);

  /// `scale` and `bias` may be null.
  void (*layer_norm_rows)(const op::LayerNorm& op, const float* x, MatrixShape shape, const float* scale,
                          const float* bias, float* out);
};

const ReductionKernels& reduction_kernels(Isa isa);

}  // namespace stretto::cpu
