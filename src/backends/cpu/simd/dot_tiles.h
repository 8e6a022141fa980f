// The micro-kernels behind every int8 product. All are exact, so their sums are the same on every processor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// sums = left * panel + start, in wrapping int32.
template <typename Weight>
struct DotProduct {
  /// Rows of `depth` elements, of the type that the kernels ask for.
  const std::byte* left;
  int64_t left_stride;  ///< In bytes.
  int64_t rows;
  /// [depth / group, columns, group]. The depth is in whole groups, and the columns in whole vectors.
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
};

/// The type of a left row's elements.
enum class DotInput { kUint8, kInt8, kInt16 };

struct DotKernels {
  int64_t lanes;
  int64_t tile_rows;
  int64_t panel_width;  ///< The most columns that a panel has.
  int64_t group;        ///< The products that one lane adds up at a time.
  DotInput input;
  void (*multiply)(const DotProduct<int8_t>& product);
  /// Only where the input is int16.
  void (*multiply_wide)(const DotProduct<int16_t>& product);

  int64_t input_size() const { return input == DotInput::kInt16 ? 2 : 1; }
};

/// With the dot-product instructions that go with `isa`, where the processor has them.
const DotKernels& dot_kernels(Isa isa);

}  // namespace stretto::cpu
