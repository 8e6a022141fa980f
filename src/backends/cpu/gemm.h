// Matrix products: packing the right operand into panels, and cutting the work into blocks that suit the caches.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/loop_nest.h"
#include "backends/cpu/simd/gemm_tiles.h"
#include "backends/cpu/simd/narrow_tiles.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/typed_rows.h"
#include "runtime/team.h"

namespace stretto::cpu {

/// The packed form of a [depth, columns] matrix: panels of a few vectors' width, one after another, each with all its
/// rows together. The last is padded with zeros to whole vectors. Whatever the format, room is counted in floats.
class Panels {
 public:
  Panels(Isa isa, int64_t depth, int64_t columns, PanelFormat format = {});

  int64_t floats() const { return column_floats_ * round_up(columns_, kernels_->lanes); }
  int64_t count() const { return ceil_div(columns_, kernels_->panel_width); }
  /// `layout` and the type of the elements, as the name of a Packing.
  std::string name(std::string_view layout) const;

  /// Where one panel lies.
  struct Place {
    int64_t first_column;
    int64_t columns;
    int64_t width;  ///< With the padding.
    int64_t offset;
  };
  Place place(int64_t panel) const;

  /// Packs one panel of the float32 matrix at `from`, which may be misaligned. Where the rows do not lie evenly, they
  /// are given in parts: this one has `rows` rows, and the first is row `first_row` of the matrix.
  void pack(int64_t panel, const float* from, Steps steps, float* packed, int64_t first_row, int64_t rows) const;
  void pack(int64_t panel, const float* from, Steps steps, float* packed) const {
    pack(panel, from, steps, packed, 0, depth_);
  }
  /// Rounds rows that have the panel's width already to its 16-bit format, and back.
  void narrow(int64_t panel, const float* wide, float* packed, int64_t first_row, int64_t rows) const;
  void widen(int64_t panel, const float* packed, int64_t first_row, int64_t rows, float* wide) const;

  /// Calls `body(matrix, panel)` in parallel, for the panels of several matrices.
  template <typename Body>
  void for_each(Team& team, int64_t matrices, const Body& body) const {
    team.for_ranges(matrices * count(), depth_ * kernels_->panel_width,
                    [&](int64_t begin, int64_t end, int /*thread*/) {
                      for (int64_t index = begin; index < end; ++index) body(index / count(), index % count());
                    });
  }

 private:
  void copy_rows(const Place& place, const float* from, Steps steps, float* to, int64_t rows) const;

  const GemmKernels* kernels_;
  const NarrowKernels* narrow_;  ///< Null for float32.
  TransposeFunction transpose_;
  PanelFormat format_;
  int64_t depth_;
  int64_t columns_;
  int64_t column_floats_;
};

struct GemmShape {
  /// Has one operand: where each row of the left matrix starts.
  LoopNest rows;
  /// What a row consists of, in the order of the packed matrix's rows.
  std::vector<Segment> segments;
  int64_t columns;
  int64_t out_stride;
  /// How many products of this shape one run makes.
  int64_t batch = 1;

  /// For a plain [rows, depth] matrix whose rows are `stride` apart.
  static GemmShape plain(int64_t rows, int64_t depth, int64_t stride, int64_t columns, int64_t out_stride);
};

/// out = activation(left * right + bias + residual).
struct GemmOperands {
  const float* left;
  const float* packed_right;
  float* out;
  const float* bias = nullptr;
  const float* residual = nullptr;  ///< Laid out like `out`.
};

/// A planned product. Its results do not depend on the number of threads, nor, in float32, on the number of rows.
class Gemm {
 public:
  Gemm(Isa isa, GemmShape shape, const op::Unary& activation, int threads, PanelFormat format = {});

  /// `operands_of(i)` gives the GemmOperands of the batch's i-th product.
  template <typename OperandsOf>
  void run(Team& team, const OperandsOf& operands_of) const {
    team.for_ranges(shape_.batch * blocks_, block_cycles_, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index) run_block(operands_of(index / blocks_), index % blocks_);
    });
  }

  int64_t cycles() const { return blocks_ * block_cycles_; }

  /// One whole product on this thread.
  void run_here(const GemmOperands& operands) const {
    for (int64_t block = 0; block < blocks_; ++block) run_block(operands, block);
  }

 private:
  /// A part of the depth: some of `shape_.segments`, which have been cut to fit.
  struct Slab {
    size_t first_segment;
    size_t segment_count;
    int64_t first_row;  ///< In the packed matrix.
    int64_t rows = 0;
    int64_t bytes_before = 0;  ///< In each column.
  };

  void cut_depth();
  void cut_result(int threads);
  void run_block(const GemmOperands& operands, int64_t block) const;
  void multiply_narrow(PanelProduct& product, const float* panel, const Slab& slab) const;

  const GemmKernels* kernels_;
  const NarrowKernels* narrow_;  ///< Null for float32.
  PanelFormat format_;
  GemmShape shape_;
  Activation activation_;
  std::vector<Slab> slabs_;
  int64_t depth_ = 0;
  int64_t column_floats_ = 0;
  int64_t row_count_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  int64_t blocks_ = 1;
  int64_t block_cycles_ = 0;
};

}  // namespace stretto::cpu
