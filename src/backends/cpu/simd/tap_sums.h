// The last step of a transposed convolution: adding up what the input's pixels give to each pixel of the result.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// Where one tap finds its values, and its weights if there are any.
struct TapOffsets {
  int64_t value;
  int64_t weight;
};

/// out = clamp(the sum over the taps of values * weights + bias + residual), for evenly spaced pixels.
struct TapSum {
  std::span<const TapOffsets> taps;
  int64_t pixels;
  int64_t channels;
  const float* values;
  int64_t value_step;
  float* out;
  int64_t out_step;

  // These may be null.
  const float* weights;
  const float* bias;
  const float* residual;  ///< Laid out like `out`.
  float low;
  float high;
};

struct TapSumKernels {
  void (*add_taps)(const TapSum& sum);
};

const TapSumKernels& tap_sum_kernels(Isa isa);

}  // namespace stretto::cpu
