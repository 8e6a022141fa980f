// Recurrent layers: "rnn" on padded batches, and Paddle 1's "lstm" and "gru" on sequences with a LoD.
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/rows.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

using op::Cell;

constexpr op::Unary kSigmoid{op::UnaryFn::kSigmoid};
constexpr op::Unary kTanh{op::UnaryFn::kTanh};

/// The gates along the first axis, in the graph's order. `order` has the position of each in the file.
Value* reorder_gates(Builder& b, Value* x, const Ints& order) {
  return b.concat(permute(split_evenly(b, x, 0, std::ssize(order)), order), 0);
}

// ---- rnn ----

struct Mode {
  Cell cell;
  Ints gate_order;
  std::vector<op::Unary> activations;
};

Mode mode_of(const Call& c) {
  return c.choice<Mode>("mode", {{"RNN_TANH", {Cell::kRnn, {0}, {kTanh}}},
                                 {"RNN_RELU", {Cell::kRnn, {0}, {op::kRelu}}},
                                 {"GRU", {Cell::kGru, {1, 0, 2}, {kSigmoid, kTanh}}},
                                 {"LSTM", {Cell::kLstm, {0, 3, 1, 2}, {kSigmoid, kTanh, kTanh}}}});
}

/// The inputs w, r and bias of op::Recurrent. Each list has a pair for each direction.
Values layer_parameters(Builder& b, const Mode& mode, std::span<Value* const> weights, std::span<Value* const> biases) {
  const auto reordered = [&](Value* x) { return reorder_gates(b, x, mode.gate_order); };
  std::array<Values, 3> parts;
  for (size_t i = 0; i < weights.size(); i += 2) {
    parts[0].push_back(reordered(weights[i]));
    parts[1].push_back(reordered(weights[i + 1]));
    parts[2].push_back(stack(b, {reordered(biases[i]), reordered(biases[i + 1])}, 0));
  }
  return {stack(b, parts[0], 0), stack(b, parts[1], 0), stack(b, parts[2], 0)};
}

/// The weights of all layers come first, and then their biases.
Items layers(Builder& b, const Call& c) {
  const Mode mode = mode_of(c);
  const int64_t directions = c.flag("is_bidirec") ? 2 : 1;
  const int64_t cells = checked_mul(c.integer("num_layers", 1), directions);
  const Values parameters = c.inputs("WeightList");
  const Values initial = c.inputs("PreState");
  if (std::ssize(parameters) != checked_mul(cells, 4) || initial.size() != (mode.cell == Cell::kLstm ? 2 : 1)) {
    throw invalid("{} parameters and {} states do not suit {} layers and directions", parameters.size(), initial.size(),
                  cells);
  }
  op::Recurrent node{mode.cell, directions == 2 ? op::Direction::kBoth : op::Direction::kForward, mode.activations};
  if (directions == 2)
    node.activations.insert(node.activations.end(), mode.activations.begin(), mode.activations.end());
  node.reset_after = mode.cell == Cell::kGru;

  Value* x = c.input("Input");
  Value* lengths = c.has("SequenceLength") ? c.vector("SequenceLength") : nullptr;
  std::vector<Values> last(initial.size());
  for (int64_t first = 0; first < cells; first += directions) {
    const auto pairs_from = [&](int64_t cell) { return std::span(parameters).subspan(2 * cell, 2 * directions); };
    const Values own = layer_parameters(b, mode, pairs_from(first), pairs_from(cells + first));
    Values inputs{x, own[0], own[1], own[2], lengths};
    for (Value* state : initial) inputs.push_back(b.slice(state, 0, first, directions));
    const Values results = b.apply_all(node, std::move(inputs));
    x = merge_axes(b, results[0], 2, 4);
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1]);
  }
  Values states;
  for (const Values& parts : last) states.push_back(b.concat(parts, 0));
  return {x, Nothing(), states};
}

// ---- lstm and gru, whose inputs have been multiplied by their weights already ----

struct Gates {
  Value* selection;  ///< [G * H, G * H]: takes the input's columns to the gates.
  Value* feedback;   ///< [G * H, H]
  Value* bias;       ///< [G * H]
  Value* peepholes = nullptr;
};

Value* identity_matrix(Builder& b, const Dim& size, DType dtype) {
  return b.cast(b.equal(diagonal_offsets(b, size, size), 0), dtype);
}

Items run_on_sequences(Builder& b, const Call& c, op::Recurrent node, const Gates& gates) {
  Value* x = c.input("Input");
  const Sequences sequences(b, c.lod("Input"), x->size(0));
  const auto for_one_direction = [&](Value* y) { return y != nullptr ? b.unsqueeze(y, {0}) : nullptr; };
  node.direction = c.flag("is_reverse") ? op::Direction::kReverse : op::Direction::kForward;
  Value* y = b.apply(
      std::move(node),
      {b.move_axis(sequences.pad(x, sequences.longest(), b.scalar(x, 0)), 0, 1), for_one_direction(gates.selection),
       for_one_direction(gates.feedback), pad_axis(b, b.unsqueeze(gates.bias, {0, 1}), 1, 0, 1), sequences.lengths(),
       for_one_direction(c.optional("H0")), for_one_direction(c.optional("C0")), for_one_direction(gates.peepholes)});
  return {Dense(sequences.unpad(b.move_axis(b.squeeze(y, {2}), 1, 0)), c.lod("Input"))};
}

/// The file's gates are candidate, input, forget and output. The last three's peepholes follow the bias.
Items lstm(Builder& b, const Call& c) {
  const Ints order{1, 3, 2, 0};
  Value* weights = c.input("Weight");
  const Dim width = weights->size(1);
  Value* bias = c.vector("Bias", weights->dtype());
  Gates gates{reorder_gates(b, identity_matrix(b, width, weights->dtype()), order),
              reorder_gates(b, b.move_axis(weights, 0, 1), order), reorder_gates(b, b.slice(bias, 0, 0, width), order)};
  if (c.flag("use_peepholes", true)) {
    const Dim hidden = weights->size(0);
    gates.peepholes = b.reshape(reorder_gates(b, b.slice(bias, 0, width, hidden * 3), {0, 2, 1}), {3, hidden});
  }
  op::Recurrent node{Cell::kLstm};
  node.activations = {named_activation(c.text("gate_activation", "sigmoid")),
                      named_activation(c.text("candidate_activation", "tanh")),
                      named_activation(c.text("cell_activation", "tanh"))};
  return run_on_sequences(b, c, std::move(node), gates);
}

/// The weights' memory holds the gates' [H, 2 * H] matrix, and then the candidate's [H, H].
Items gru(Builder& b, const Call& c) {
  const DType dtype = c.input("Weight")->dtype();
  const Dim hidden = c.input("Weight")->size(0);
  const Values parts = split(b, c.vector("Weight", dtype), 0, {hidden * hidden * 2, hidden * hidden});
  Value* weights = b.concat({b.reshape(parts[0], {hidden, hidden * 2}), b.reshape(parts[1], {hidden, hidden})}, 1);
  op::Recurrent node{Cell::kGru};
  node.activations = {named_activation(c.text("gate_activation", "sigmoid")),
                      named_activation(c.text("activation", "tanh"))};

  // Except in origin_mode, the update gate weighs the candidate and not the old state; 1 - sigmoid(x) is sigmoid(-x).
  const bool is_flipped = !c.flag("origin_mode");
  if (is_flipped && node.activations[0] != kSigmoid) throw unsupported("the gates' activation must be the sigmoid");
  Value* signs = b.concat({b.full(dtype, {hidden}, is_flipped ? -1 : 1), b.full(dtype, {hidden * 2}, 1)}, 0);
  Value* bias = c.has("Bias") ? c.vector("Bias", dtype) : b.scalar(dtype, 0);
  return run_on_sequences(b, c, std::move(node),
                          {b.mul(identity_matrix(b, hidden * 3, dtype), signs),
                           b.move_axis(b.mul(weights, signs), 0, 1), b.mul(bias, signs)});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"gru", "", "Input -> Hidden", gru, LodUse::kMakes},
    {"lstm", "", "Input -> Hidden", lstm, LodUse::kMakes},
    {"rnn", "rnn", "Input PreState WeightList SequenceLength -> Out _ State", layers},
});

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace stretto::paddle
