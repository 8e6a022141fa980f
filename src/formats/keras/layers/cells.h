// Recurrent cells, and runs of them over sequences. Sequences are [T, B, ...] here, and images channels last.
#pragma once

#include "formats/keras/call.h"

namespace stretto::keras {

/// What a cell makes of a sequence.
struct Run {
  Value* sequence;  ///< 0 past each length.
  Values states;
};

/// A cell's weights in Keras's usual layout, and its options. `owner` is a cell, or a layer such as LSTM that has one.
class Cell {
 public:
  Cell(Builder& b, const Call& owner);

  size_t state_count() const { return kind_ == op::Cell::kLstm ? 2 : 1; }
  Shape state_shape(const Value* sequence) const;

  /// Over the first steps of each sequence that the int64 `lengths` count, or over all if it is null. A null state is
  /// 0.
  Run run(Builder& b, Value* sequence, Value* lengths, const Values& states) const;
  /// One step, which gives the new states. The first is also the output.
  Values step(Builder& b, Value* x, const Values& states) const;

  /// Whether one op::Recurrent can run the two in opposite directions.
  bool pairs_with(const Cell& backward) const;
  /// That run. Both sequences are in the input's order, as [T, B, 2, H], and the forward states come first.
  Run run_with(Builder& b, const Cell& backward, Value* sequence, Value* lengths, const Values& states) const;

 private:
  void undo_cudnn_layout(Builder& b);
  /// Nothing for a cell that op::Recurrent cannot express.
  std::optional<op::Recurrent> as_operator() const;
  /// w, r and bias, each for one direction.
  Values operator_weights(Builder& b) const;
  Run run_in_loop(Builder& b, Value* sequence, Value* lengths, const Values& states) const;
  Value* from_input(Builder& b, Value* x) const;
  Values advance(Builder& b, Value* driven, const Values& states, Value* recurrent_kernel, Value* recurrent_bias) const;
  Value* squash(Builder& b, Value* x, std::string_view attribute) const;

  Call owner_;
  op::Cell kind_;
  bool is_convolutional_;
  bool reset_after_;
  Value* kernel_;
  Value* recurrent_kernel_;
  Value* bias_;                      ///< May be null.
  Value* recurrent_bias_ = nullptr;  ///< Only a GRU with reset_after has one.
};

/// For a cell, and for a layer that has one.
WeightNames cell_weights(const Item& config);
WeightNames layer_cell_weights(const Item& config);

}  // namespace stretto::keras
