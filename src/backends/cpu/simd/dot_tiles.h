// The micro-kernels behind every int8 product. All are exact, so their sums are the same on every processor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// x86's byte multiply-add sums in 16 bits, and saturates. That cannot happen while the positive weights of a sum add
/// up to at most this, and likewise the negative ones.
inline constexpr int kWeightBudget = 128;

/// What had to be taken out of a panel to keep its sums within the budget, as further groups to multiply by.
struct Excess {
  const int32_t* starts;  ///< For each vector of the panel's columns, its first group; and then the end. Null for none.
  const int32_t* depths;  ///< Where in the left rows each group belongs.
  const int8_t* weights;  ///< [groups, lanes, group]
};

/// sums = left * (panel + excess) + start, in wrapping int32.
template <typename Weight>
struct DotProduct {
  /// Rows of `depth` elements, of the type that the kernels ask for.
  const std::byte* left;
  int64_t left_stride;  ///< In bytes.
  int64_t rows;
  /// [depth / group, columns, group]. The depth is in whole steps, and the columns in whole vectors.
  const Weight* panel;
  int64_t depth;
  int64_t columns;

  int32_t* sums;
  int64_t sums_stride;
  /// Null for 0, one row with a stride of 0, or `sums` itself to go on with a long sum.
  const int32_t* start;
  int64_t start_stride;

  /// The panel to be used next, which is fetched into the cache during this one.
  const Weight* next_panel;
  /// Room for the panel as int16, aligned for vectors.
  int16_t* room;
  Excess excess;
};

/// The type of a left row's elements.
enum class DotInput { kUint8, kInt8, kInt16 };

struct DotKernels {
  int64_t lanes;
  int64_t tile_rows;
  int64_t panel_width;  ///< The most columns that a panel has.
  int64_t group;        ///< The products that one lane adds up at a time.
  /// Unless 0, each half of a group, with the same half of so many groups in a row, makes one 16-bit sum, whose weights
  /// must keep to kWeightBudget. In an excess, each group stands alone.
  int64_t budgeted_groups;
  DotInput input;
  void (*multiply)(const DotProduct<int8_t>& product);
  /// Only where the input is int16.
  void (*multiply_wide)(const DotProduct<int16_t>& product);

  int64_t depth_step() const { return std::max<int64_t>(budgeted_groups, 1) * group; }
  int64_t input_size() const { return input == DotInput::kInt16 ? 2 : 1; }
};

/// The fastest for `isa`, with its dot-product instructions where the processor has them, on weights whose root mean
/// square is `spread`.
const DotKernels& dot_kernels(Isa isa, double spread);
/// Those that multiply int16, whatever the weights. Null where dot-product instructions make them pointless.
const DotKernels* wide_dot_kernels(Isa isa);

}  // namespace stretto::cpu
