// Weighted sums of rows that a table picks: the inner loop of resizing, sampling and embedding bags.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ir/ops.h"

namespace stretto::cpu {

/// For each of several results, `taps` rows and their weights. A negative row is left out.
struct TapTable {
  int32_t* rows;
  float* weights;
  int64_t taps;
  int64_t stride;  ///< Tap t of result i is at t * stride + i.

  TapTable from(int64_t result) const { return {rows + result, weights + result, taps, stride}; }

  void set(int64_t tap, int64_t result, int64_t row, float weight) const {
    rows[(tap * stride) + result] = static_cast<int32_t>(row);
    weights[(tap * stride) + result] = weight;
  }
};

/// Makes `count` rows of `length` floats from those of x, which may be misaligned if there is one result.
using BlendFunction = void (*)(const TapTable& table, int64_t count, const float* x, int64_t length, float* out);

/// GridSample's tables are made for this many points at a time.
inline constexpr int64_t kGridBlock = 64;

struct BlendKernels {
  /// Each combines the products of the rows with their weights.
  BlendFunction sum;
  BlendFunction min;
  BlendFunction max;

  /// The taps along an axis of `size` pixels, for kGridBlock of a grid's values.
  void (*grid_taps)(const op::GridSample& op, const float* values, int64_t size, const TapTable& axis);
  /// Pairs each tap in `table` with each along a further axis, for kGridBlock points. `table` has room for the result.
  void (*add_axis)(TapTable& table, const TapTable& axis, int64_t size);
};

const BlendKernels& blend_kernels(Isa isa);

}  // namespace stretto::cpu
