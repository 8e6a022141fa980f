// Means, variances and normalisation for each column of a dense matrix.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// y = (x - mean) * factor + bias, with a value of each for every column.
struct ColumnAffine {
  float* means;
  float* factors;
  float* biases;
};

struct MomentKernels {
  /// Each column's mean, and the sum of its squared distances from that.
  void (*measure)(const float* x, int64_t rows, int64_t columns, float* means, float* squares);
  void (*normalize)(const float* x, int64_t rows, int64_t columns, const ColumnAffine& affine, float* out);
};

const MomentKernels& moment_kernels(Isa isa);

}  // namespace stretto::cpu
