// One step of a recurrent layer: the product of one row with a matrix, and the gates.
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

struct CellKernels {
  int64_t panel_width;
  /// out = x * panel + bias, for the first `columns` of a panel [depth, panel_width]. `bias` may be null.
  void (*multiply_row)(const float* x, int64_t depth, const float* panel, const float* bias, int64_t columns,
                       float* out);

  CellFunction rnn;
  /// memory = reset gate * state: the operand of the candidate's product, unless the reset comes after it.
  CellFunction gru_reset;
  CellFunction gru;
  CellFunction lstm;
};

const CellKernels& cell_kernels(Isa isa);

}  // namespace stretto::cpu
