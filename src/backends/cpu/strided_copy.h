// Copies between two strided layouts: the one routine behind transposes, slices, broadcasts, joins and padding.
#pragma once

#include <cstddef>

#include "backends/cpu/loop_nest.h"
#include "backends/cpu/simd/transpose.h"
#include "runtime/team.h"

namespace stretto::cpu {

/// Where the elements of a matrix lie, in elements.
struct Steps {
  int64_t row;
  int64_t column;
};

/// Copies `rows` by `columns` elements of `element_size` bytes: 1, 2, 4 or 8. Any alignment will do.
void copy_matrix(const std::byte* from, Steps from_steps, std::byte* to, Steps to_steps, int64_t rows, int64_t columns,
                 int64_t element_size);

/// A view of a tensor, in elements.
struct Layout {
  Ints strides;
  int64_t offset = 0;
};

/// to[position] = from[position] for each position in a shape.
class StridedCopy {
 public:
  StridedCopy(Isa isa, int64_t element_size, IntSpan shape, const Layout& from, const Layout& to);

  void run(const void* from, void* to, Team& team) const;

 private:
  int64_t element_size_;
  int64_t from_offset_;
  int64_t to_offset_;
  /// The copy is a nest of loops around a matrix, which is cut into blocks.
  LoopNest outer_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  Steps from_steps_{};
  Steps to_steps_{};
  int64_t block_rows_ = 1;
  int64_t block_columns_ = 1;
  TransposeFunction transpose_ = nullptr;  ///< Where it applies.
};

}  // namespace stretto::cpu
