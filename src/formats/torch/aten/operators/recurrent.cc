// Recurrent layers, their single steps, and the packed sequences that they may take.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::Cell;
using op::ReduceFn;

constexpr op::Unary kSigmoid{op::UnaryFn::kSigmoid};
constexpr op::Unary kTanh{op::UnaryFn::kTanh};

// ---- Packed sequences: [T, B, ...] without the steps past each length. The lengths descend. ----

/// bool [T, B].
Value* steps_in_use(Builder& b, Value* batch_sizes, const Dim& batch) {
  return b.less(b.iota(batch), b.unsqueeze(batch_sizes, {1}));
}

Value* count_along(Builder& b, Value* truths, int64_t axis) {
  return b.reduce(ReduceFn::kSum, b.cast(truths, DType::kI64), {axis}, false);
}

/// The steps that are not in use repeat the first row.
Value* unpack(Builder& b, Value* data, Value* batch_sizes, Value* in_use) {
  Value* starts = b.unsqueeze(cumulative(b, ReduceFn::kSum, batch_sizes, 0, true, false), {1});
  return b.gather(data, b.select(in_use, b.add(starts, b.iota(in_use->size(1))), b.size(0)), 0);
}

Value* pack(Builder& b, Value* x, Value* in_use, const Dim& count) {
  // A stable sort brings the steps in use to the front.
  Value* rows = b.apply_all(op::TopK{count}, {merge_axes(b, b.cast(in_use, DType::kF32), 0, 2)}).at(1);
  return b.gather(merge_axes(b, x, 0, 2), rows, 0);
}

Value* time_first(Builder& b, const Call& c, Value* x) { return c.flag("batch_first") ? b.move_axis(x, 0, 1) : x; }

Result pack_sequence(Builder& b, const Call& c) {
  Value* lengths = c.operand("lengths", DType::kI64);
  if (lengths->rank() != 1) throw invalid("lengths must be a vector, not {}", to_string(lengths->shape()));
  const Values totals{b.reduce(ReduceFn::kMax, lengths, {0}), b.reduce(ReduceFn::kSum, lengths, {0})};
  const Shape sizes = b.read_sizes(b.concat(totals, 0), true);
  Value* in_use = b.less(positions(b, sizes.at(0), 0, 2), lengths);
  Value* x = b.slice(time_first(b, c, c.value(0)), 0, 0, sizes[0]);
  return Values{pack(b, x, in_use, sizes.at(1)), count_along(b, in_use, 1)};
}

Result pad_sequence(Builder& b, const Call& c) {
  Value* data = c.value(0);
  Value* batch_sizes = c.value("batch_sizes");
  const Dim batch = b.read_sizes(slice_at(b, batch_sizes, 0, 0), true).at(0);
  batch_sizes = pad_axis(b, batch_sizes, 0, 0, max(c.size("total_length") - batch_sizes->size(0), 0));
  Value* in_use = steps_in_use(b, batch_sizes, batch);
  Value* y = b.select(b.reshape(in_use, joined(in_use->shape(), Shape(std::max<int64_t>(data->rank() - 1, 0), 1))),
                      unpack(b, data, batch_sizes, in_use), c.operand("padding_value", data->dtype()));
  return Values{time_first(b, c, y), count_along(b, in_use, 0)};
}

// ---- One layer ----

/// Those of one direction, in PyTorch's order of gates. All but the first two may be null.
struct Parameters {
  Value* input_weights;
  Value* state_weights;
  Value* input_bias = nullptr;
  Value* state_bias = nullptr;
  Value* projection = nullptr;
};

Value* reorder_gates(Builder& b, Cell cell, Value* x) {
  const Ints order = cell == Cell::kLstm ? Ints{0, 3, 1, 2} : cell == Cell::kGru ? Ints{1, 0, 2} : Ints{0};
  return b.concat(permute(split_evenly(b, x, 0, std::ssize(order)), order), 0);
}

/// One direction of an LSTM whose state is projected, step by step. It gives what op::Recurrent would.
Values projected_lstm(Builder& b, Value* x, const Parameters& own, Value* lengths, const Values& state, bool reverse) {
  if (reverse) x = reverse_sequences(b, x, lengths, 1, 0);
  Value* driven = linear(b, x, own.input_weights, own.input_bias);
  const auto step = [&](Builder& in, const Capture& capture, Value* index, const Values& last) {
    Value* fed_back = linear(in, last[0], capture(own.state_weights), capture(own.state_bias));
    const Values gates = split_evenly(in, in.add(in.gather(capture(driven), index, 0), fed_back), 1, 4);
    Value* cell =
        in.add(in.mul(in.sigmoid(gates[1]), last[1]), in.mul(in.sigmoid(gates[0]), in.unary(kTanh, gates[2])));
    Value* hidden = linear(in, in.mul(in.sigmoid(gates[3]), in.unary(kTanh, cell)), capture(own.projection), nullptr);
    Value* goes_on = in.unsqueeze(in.less(index, capture(lengths)), {1});
    return Iteration{{in.select(goes_on, hidden, last[0]), in.select(goes_on, cell, last[1])}, {hidden}};
  };
  const Iteration done = loop(b, b.size(x->size(0)), nullptr, state, step);
  Value* y = reverse ? reverse_sequences(b, done.items[0], lengths, 1, 0) : done.items[0];
  return {b.unsqueeze(y, {2}), b.unsqueeze(done.carried[0], {0}), b.unsqueeze(done.carried[1], {0})};
}

Values projected_layer(Builder& b, Value* x, std::span<const Parameters> directions, Value* lengths,
                       const Values& state) {
  if (lengths == nullptr) lengths = b.expand(b.size(x->size(0)), {x->size(1)});
  std::array<Values, 3> parts;
  for (int64_t i = 0; i < std::ssize(directions); ++i) {
    const Values own{slice_at(b, state.at(0), 0, i), slice_at(b, state.at(1), 0, i)};
    const Values results = projected_lstm(b, x, directions[i], lengths, own, i == 1);
    for (size_t k = 0; k < parts.size(); ++k) parts.at(k).push_back(results[k]);
  }
  return {b.concat(parts[0], 2), b.concat(parts[1], 0), b.concat(parts[2], 0)};
}

/// y [T, B, D, H], and then the states [D, B, H].
Values run_layer(Builder& b, const Call& c, Cell cell, Value* x, std::span<const Parameters> directions, Value* lengths,
                 const Values& state) {
  if (directions[0].projection != nullptr) return projected_layer(b, x, directions, lengths, state);
  op::Recurrent node{cell, directions.size() == 2 ? op::Direction::kBoth : op::Direction::kForward};
  node.reset_after = cell == Cell::kGru;
  const auto reordered = [&](Value* y) { return reorder_gates(b, cell, y); };
  std::array<Values, 3> parts;
  for (const Parameters& own : directions) {
    if (cell != Cell::kRnn) node.activations.push_back(kSigmoid);
    node.activations.insert(node.activations.end(), cell == Cell::kLstm ? 2 : 1,
                            c.name().starts_with("aten::rnn_relu") ? op::kRelu : kTanh);
    parts[0].push_back(reordered(own.input_weights));
    parts[1].push_back(reordered(own.state_weights));
    Values biases{own.input_bias, own.state_bias};
    for (Value*& bias : biases)
      bias = bias != nullptr ? reordered(bias) : b.full(x->dtype(), {own.input_weights->size(0)}, 0);
    parts[2].push_back(stack(b, biases, 0));
  }
  Values inputs{x, stack(b, parts[0], 0), stack(b, parts[1], 0), stack(b, parts[2], 0), lengths};
  inputs.insert(inputs.end(), state.begin(), state.end());
  return b.apply_all(std::move(node), std::move(inputs));
}

// ---- The operators ----

Values initial_state(const Call& c, Cell cell) {
  const Values state = cell == Cell::kLstm ? c.values("hx") : Values{c.value("hx")};
  if (cell == Cell::kLstm && state.size() != 2) throw invalid("an LSTM has two states, not {}", state.size());
  return state;
}

/// For each layer and direction.
std::vector<Parameters> group_parameters(const Call& c, int64_t groups) {
  const Values all = c.values("params");
  const int64_t plain = c.flag("has_biases") ? 4 : 2;
  const int64_t each = groups > 0 ? std::ssize(all) / groups : 0;
  const bool is_projected = each == plain + 1 && c.name() == "aten::lstm";
  if (each * groups != std::ssize(all) || (each != plain && !is_projected)) {
    throw invalid("{} parameters do not suit {} layers and directions", all.size(), groups);
  }
  std::vector<Parameters> grouped;
  for (auto own = all.begin(); own != all.end(); own += each) {
    grouped.push_back({own[0], own[1], plain == 4 ? own[2] : nullptr, plain == 4 ? own[3] : nullptr,
                       is_projected ? own[plain] : nullptr});
  }
  return grouped;
}

template <Cell Kind>
Result layers(Builder& b, const Call& c) {
  expect_inference(c.flag("train") && c.real("dropout") != 0, "the dropout between recurrent layers");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const std::vector<Parameters> parameters = group_parameters(c, checked_mul(c.integer("num_layers"), directions));
  const Values initial = initial_state(c, Kind);
  Value* batch_sizes = c.optional("batch_sizes");
  Value* in_use = batch_sizes != nullptr ? steps_in_use(b, batch_sizes, initial[0]->size(1)) : nullptr;
  Value* lengths = in_use != nullptr ? count_along(b, in_use, 0) : nullptr;
  Value* x = in_use != nullptr ? unpack(b, c.value(0), batch_sizes, in_use) : time_first(b, c, c.value(0));

  std::vector<Values> last(initial.size());
  for (int64_t first = 0; first < std::ssize(parameters); first += directions) {
    Values state;
    for (Value* all : initial) state.push_back(b.slice(all, 0, first, directions));
    const Values results = run_layer(b, c, Kind, x, std::span(parameters).subspan(first, directions), lengths, state);
    x = merge_axes(b, results[0], 2, 4);
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1]);
  }
  Values results{in_use != nullptr ? pack(b, x, in_use, c.tensor(0).size(0)) : time_first(b, c, x)};
  for (const Values& parts : last) results.push_back(b.concat(parts, 0));
  return results;
}

template <Cell Kind>
Result one_step(Builder& b, const Call& c) {
  const std::array own{Parameters{c.value("w_ih"), c.value("w_hh"), c.optional("b_ih"), c.optional("b_hh")}};
  Values state = initial_state(c, Kind);
  for (Value*& x : state) x = b.unsqueeze(x, {0});
  const Values results = run_layer(b, c, Kind, b.unsqueeze(c.value(0), {0}), own, nullptr, state);
  for (size_t i = 0; i < state.size(); ++i) state[i] = b.squeeze(results[i + 1], {0});
  return state;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"lstm(Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
     "bool bidirectional, bool batch_first)",
     layers<Cell::kLstm>},
    {"lstm(Tensor data, Tensor batch_sizes, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, "
     "float dropout, bool train, bool bidirectional)",
     layers<Cell::kLstm>},
    {"gru(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
     "bool bidirectional, bool batch_first)",
     layers<Cell::kGru>},
    {"gru(Tensor data, Tensor batch_sizes, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float dropout, "
     "bool train, bool bidirectional)",
     layers<Cell::kGru>},
    {"rnn_tanh|rnn_relu(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float dropout, "
     "bool train, bool bidirectional, bool batch_first)",
     layers<Cell::kRnn>},
    {"rnn_tanh|rnn_relu(Tensor data, Tensor batch_sizes, Tensor hx, Tensor[] params, bool has_biases, int num_layers, "
     "float dropout, bool train, bool bidirectional)",
     layers<Cell::kRnn>},
    {"lstm_cell(Tensor input, Tensor[] hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None)",
     one_step<Cell::kLstm>},
    {"gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None)",
     one_step<Cell::kGru>},
    {"rnn_tanh_cell|rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, "
     "Tensor? b_hh=None)",
     one_step<Cell::kRnn>},
    {"_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first)", pack_sequence},
    {"_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, int total_length)",
     pad_sequence},
});

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace stretto::torch
