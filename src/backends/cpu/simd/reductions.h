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

/// Where there is an `out` of the input's shape, it may be the input.
struct ReductionKernels {
  /// out[row], or out[column].
  void (*reduce_rows)(op::ReduceFn fn, const float* x, MatrixShape shape, float* out);
  void (*reduce_columns)(op::ReduceFn fn, const float* x, MatrixShape shape, float* out);

  void (*softmax_rows)(const float* x, MatrixShape shape, bool log, float* out);
  void (*softmax_columns)(const float* x, MatrixShape shape, bool log, float* out);
  /// In place: softmax(x * scale + mask) over one row. `mask` may be null. Returns false if that is NaN.
  bool (*attention_weights)(float* x, int64_t count, float scale, const float* mask);

  /// `scale` and `bias` may be null.
  void (*layer_norm_rows)(const op::LayerNorm& op, const float* x, MatrixShape shape, const float* scale,
                          const float* bias, float* out);
};

const ReductionKernels& reduction_kernels(Isa isa);

}  // namespace stretto::cpu
