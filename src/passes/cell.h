// Recognises the step of an RNN, a GRU or an LSTM, however its products, slices and sums are arranged.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace stretto::passes {

struct Cell {
  op::Recurrent layer;  ///< For the forward direction.
  Value* x = nullptr;   ///< The step's input, [B, I].
  /// An LSTM's cell state, before and after the step.
  Value* memory = nullptr;
  Value* next_memory = nullptr;
  /// As op::Recurrent takes them.
  Tensor input_weights;
  Tensor state_weights;
  Tensor bias;
};

/// The cell that computes `next` from `state`, both float32 [B, H], with constant weights.
std::optional<Cell> recognize_cell(Value* state, Value* next);

}  // namespace stretto::passes
