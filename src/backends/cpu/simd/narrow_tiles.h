// Panels of weights that are narrower than float32, and the kernels that widen them.
#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "backends/cpu/simd/gemm_tiles.h"
#include "base/ints.h"

namespace stretto::cpu {

/// The 16-bit floats are finite. The integers are signed, and a byte of kInt4 holds two rows, the first in its low
/// half.
enum class Storage { kF32, kF16, kBF16, kInt8, kInt4 };

/// A panel of integers comes in blocks of rows. Each begins with a header: a row of float32 scales, and perhaps a row
/// of float32 zero points. So a kernel reads one stream of bytes.
struct PanelFormat {
  static constexpr int64_t kOneBlock = std::numeric_limits<int64_t>::max();

  Storage storage = Storage::kF32;
  int64_t block = kOneBlock;  ///< Otherwise even for kInt4.
  bool zero_points = false;

  int64_t bits() const {
    return storage == Storage::kF32 ? 32 : storage == Storage::kInt8 ? 8 : storage == Storage::kInt4 ? 4 : 16;
  }
  /// These three count for one column.
  int64_t header_bytes() const { return bits() > 8 ? 0 : int64_t{sizeof(float)} * (zero_points ? 2 : 1); }
  int64_t bytes_before(int64_t row) const {
    return (ceil_div(row, block) * header_bytes()) + ceil_div(row * bits(), 8);
  }
  int64_t column_floats(int64_t depth) const { return ceil_div(bytes_before(depth), sizeof(float)); }
};

/// Some rows of a panel. For kInt4, the first is an even one.
struct NarrowSlab {
  const std::byte* panel;
  int64_t width;
  int64_t first_row;
  int64_t rows;
  PanelFormat format;
};

/// Up to this many rows of a product wait for memory, and would not repay a widened copy of the weights.
inline constexpr int64_t kDirectRows = 3;

struct NarrowKernels {
  /// For the 16-bit formats: rounds whole vectors of floats, which must not overflow, to the nearest even.
  void (*narrow)(const float* from, uint16_t* to, int64_t count);
  /// Writes the slab as float32. For kInt4, `to` has room for an even number of rows.
  void (*widen)(const NarrowSlab& slab, float* to);
  /// Uses `slab` in place of `product.panel`. Takes up to kDirectRows rows of one segment, and the widest panels.
  void (*multiply)(const PanelProduct& product, const NarrowSlab& slab);
};

struct NarrowTable {
  /// By Storage from kF16 on, without and with zero points.
  std::array<std::array<NarrowKernels, 2>, 4> formats;
  /// Of floats that may be misaligned; NaN if any is.
  float (*largest_magnitude)(const std::byte* floats, int64_t count);

  /// Null for float32.
  const NarrowKernels* find(const PanelFormat& format) const {
    if (format.storage == Storage::kF32) return nullptr;
    return &formats[static_cast<size_t>(format.storage) - 1][format.zero_points ? 1 : 0];
  }
};

const NarrowTable& narrow_table(Isa isa);

}  // namespace stretto::cpu
