// The tiled product behind matrix products and convolutions, which differ in where their left operand's elements lie.
#pragma once

#include "backends/gpu/routine.h"

namespace stretto::gpu {

/// A product at known sizes.
struct Tiling {
  /// `batch` products of [m, k] by [k, n]. Strides count elements.
  struct Geometry {
    int64_t batch, m, n, k;
    int64_t right_k, right_n;
    int64_t y_batch, y_row;
    int64_t bias_batch = 0;
  };

  Geometry geometry;
  Words layout;  ///< The argument Layout.
};

/// The left operand of a product of row-major matrices whose result has this rank.
std::string define_matrices(int64_t rank);
/// `a` and `b` are the operands' leading axes, which broadcast to `batch`.
Tiling tile_matrices(int64_t rank, const MatMulProblem& problem, IntSpan batch = {}, IntSpan a = {}, IntSpan b = {});

class TiledProduct {
 public:
  /// `left` defines the argument type Layout, a type Row, and three functions:
  ///   Row row_of(Layout, int batch, int m);  int right_start(Layout, int batch);
  ///   int left_offset(Layout, Row, int k), which is negative for an element that counts as 0.
  TiledProduct(Gpu& gpu, DType dtype, op::Unary activation, const std::string& left);

  LibraryKernel plan(const Tiling& tiling) const;

 private:
  op::Unary activation_;
  Routine routine_;
};

/// A product of two row-major matrices, or of batches of them.
class TiledMatMul {
 public:
  TiledMatMul(Gpu& gpu, DType dtype, op::Unary activation, int64_t rank);

  LibraryKernel plan(const MatMulProblem& problem, IntSpan batch = {}, IntSpan a = {}, IntSpan b = {}) const;

 private:
  int64_t rank_;
  TiledProduct product_;
};

}  // namespace stretto::gpu
