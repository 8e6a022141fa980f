// One step of a recurrent layer: the product of a few rows with a matrix, and the gates.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/simd/rows.h"

namespace stretto::cpu {

/// The gates read and write whole vectors, so each row of a CellStep is followed by room for this many floats.
inline constexpr int64_t kCellSlack = 16;

/// What stays the same from step to step in one direction.
struct CellSettings {
  struct Function {
    op::Unary unary;
    RowFunction row;
  };

  std::array<Function, 3> functions;
  int64_t hidden;
  float clip;  ///< Infinite for none.
  bool reset_after;
  bool couple_forget;
};

/// One sequence at one step.
struct CellStep {
  const float* from_input;  ///< [gates, hidden], with the bias.
  const float* from_state;  ///< The same for the product with `state`.
  const float* peepholes;   ///< Or null.
  float* state;
  float* memory;  ///< An LSTM's cell, or where a GRU keeps the state that it has reset.
};

using CellFunction = void (*)(const CellSettings& settings, const CellStep& step);

/// A product of up to this many rows has too few sums in a Gemm's tile to keep the processor busy.
inline constexpr int64_t kFewRows = 3;

struct RowsProduct {
  const float* x;
  int64_t rows;
  int64_t depth;
  int64_t x_stride;
  const float* panel;  ///< [depth, panel_width].
  const float* bias;   ///< Or null.
  float* out;
  int64_t columns;
  int64_t out_stride;
};

struct CellKernels {
  int64_t panel_width;
  /// out = x * panel + bias, for 1 to kFewRows rows.
  void (*multiply_rows)(const RowsProduct& product);

  CellFunction rnn;
  /// memory = reset gate * state: the operand of the candidate's product, unless the reset comes after it.
  CellFunction gru_reset;
  CellFunction gru;
  CellFunction lstm;
};

const CellKernels& cell_kernels(Isa isa);

}  // namespace stretto::cpu
