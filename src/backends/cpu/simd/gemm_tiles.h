// The micro-kernel family behind every matrix product and dense convolution.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// Four vectors of AVX-512.
inline constexpr int64_t kMaxPanelWidth = 64;

/// A run of consecutive elements in each row of the left operand. A row of a matrix is one; the window of a
/// convolution is several.
struct Segment {
  int64_t offset;
  int64_t length;
};

/// out = clamp(rows * panel + start + residual), for some rows of the left operand, read in place, and one panel.
struct PanelProduct {
  const float* const* rows;
  int64_t row_count;
  std::span<const Segment> segments;
  /// A row for each element of the segments, of `columns` rounded up to whole vectors.
  const float* panel;
  int64_t columns;

  float* out;
  int64_t out_stride;
  /// What the sums start from: null for 0, a bias with a stride of 0, or `out` itself to go on with a long sum.
  const float* start;
  int64_t start_stride;
  const float* residual;  ///< Null, or laid out like `out`.
  bool clamps;
  float low;
  float high;

  /// The panel to be used next, which is fetched into the cache during this one, and the size of its elements.
  const void* next_panel;
  int64_t next_bits;
};

struct GemmKernels {
  int64_t lanes;
  int64_t tile_rows;
  int64_t panel_width;  ///< The most columns that a panel has.
  void (*multiply)(const PanelProduct& product);
};

const GemmKernels& gemm_kernels(Isa isa);

}  // namespace stretto::cpu
