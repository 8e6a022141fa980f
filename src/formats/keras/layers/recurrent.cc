// Recurrent layers: their directions, masks and states. The cells themselves are in cells.cc.
#include <array>

#include "formats/keras/layers/cells.h"
#include "formats/keras/scope.h"
#include "formats/keras/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

using op::ReduceFn;

/// Keras skips masked steps wherever they lie. Moving each sequence's real steps to its front lets cells run on plain
/// lengths. Without a mask, this changes nothing.
class Packing {
 public:
  /// The mask is [T, B].
  Packing(Builder& b, Value* mask) : b_(b), mask_(mask), flags_(mask != nullptr ? b.cast(mask, DType::kI64) : nullptr) {
    if (mask != nullptr && mask->rank() != 2)
      throw invalid("the mask {} is not one flag for each step", to_string(mask->shape()));
  }

  Value* mask() const { return mask_; }
  Value* lengths() const { return mask_ != nullptr ? b_.reduce(ReduceFn::kSum, flags_, {0}, false) : nullptr; }

  Value* pack(Value* sequence) const {
    if (mask_ == nullptr) return sequence;
    return take_steps(sequence, b_.apply_all(op::TopK{mask_->size(0), 0}, {b_.cast(mask_, DType::kF32)}).at(1));
  }

  /// A masked step repeats the output before it. Where there is none, -1 reaches the zeros past the length.
  Value* unpack(Value* packed) const {
    return mask_ != nullptr ? take_steps(packed, b_.sub(b_.apply(op::Cumulative{}, {flags_}), 1)) : packed;
  }

  /// The last real output, given the first of the final states.
  Value* last_output(Value* state) const { return mask_ != nullptr ? masked(b_, state, b_.less(0, lengths())) : state; }

 private:
  Value* take_steps(Value* sequence, Value* steps) const {
    const Dim& batch = sequence->size(1);
    return b_.gather(merge_axes(b_, sequence, 0, 2), b_.add(b_.mul(steps, b_.size(batch)), b_.iota(batch)), 0);
  }

  Builder& b_;
  Value* mask_;
  Value* flags_;
};

/// One recurrent layer: alone, or as a direction of a Bidirectional.
class Recurrence {
 public:
  Recurrence(Builder& b, const Call& layer) : b_(b), layer_(layer) {
    const Layer* cell = layer.layer().part("cell");
    if (cell == nullptr) {
      cells_.emplace_back(b, layer);
    } else if (cell->members.empty() || is_model(*cell)) {
      cells_.emplace_back(b, layer.of(*cell));
    } else {
      for (const auto& member : cell->members) cells_.emplace_back(b, layer.of(*member));
    }
  }

  const Call& options() const { return layer_; }
  const std::vector<Cell>& cells() const { return cells_; }
  size_t state_count() const {
    size_t count = 0;
    for (const Cell& cell : cells_) count += cell.state_count();
    return count;
  }

  /// Between the layer's layout and the cells', for a sequence or its mask.
  Value* time_first(Value* x) const { return x == nullptr || layer_["time_major"].flag() ? x : b_.move_axis(x, 1, 0); }
  Value* to_cells(Value* x) const {
    return b_.cast(time_first(layer_.channels_first() ? b_.move_axis(x, 2, -1) : x), layer_.dtype());
  }
  Value* from_cells(Value* x) const { return time_first(layer_.channels_first() ? b_.move_axis(x, -1, 2) : x); }

  /// The output, and then the states. A sequence is in the order in which it was computed, as in Keras.
  Values run(const Flow& input, const Values& given, bool backwards, bool zeroes_masked) const {
    const auto ordered = [&](Value* x) { return x != nullptr && backwards ? flip(b_, x, 0) : x; };
    const Packing packing(b_, ordered(time_first(input.mask)));
    Value* sequence = packing.pack(ordered(to_cells(input.value)));
    Values outputs{nullptr};
    for (const Cell& cell : cells_) {
      const size_t first = outputs.size() - 1;
      Values initial;
      for (size_t i = first; i < first + cell.state_count(); ++i) {
        initial.push_back(initial_state(i, given, {sequence->dtype(), cell.state_shape(sequence)}));
      }
      const Run run = cell.run(b_, sequence, packing.lengths(), initial);
      sequence = run.sequence;
      outputs[0] = layer_.from_channels_last(packing.last_output(run.states[0]));
      for (Value* state : run.states)
        outputs.push_back(layer_.from_channels_last(keep_state(outputs.size() - 1, state)));
    }
    if (layer_["return_sequences"].flag()) {
      outputs[0] = from_cells(masked(b_, packing.unpack(sequence), zeroes_masked ? packing.mask() : nullptr));
    } else if (zeroes_masked && packing.mask() != nullptr) {
      outputs[0] = masked(b_, outputs[0], slice_at(b_, packing.mask(), 0, packing.mask()->size(0) - 1));
    }
    return outputs;
  }

 private:
  /// The model finds its variables by the configuration, so a call cannot say otherwise.
  bool is_stateful() const { return layer_.layer().config["stateful"].flag(); }

  /// Null for zeros.
  Value* initial_state(size_t index, const Values& given, const Type& type) const {
    Value* offered = given.empty() ? nullptr : b_.cast(layer_.to_channels_last(given.at(index)), type.dtype);
    if (!is_stateful()) return offered;
    Value* kept = layer_.scope().state(layer_.layer(), index, type);
    if (offered == nullptr || layer_.since(kKeras3)) return offered != nullptr ? offered : kept;
    // Keras 2 takes the given state only while its own is still 0.
    Value* has_run = b_.reduce(ReduceFn::kMax, b_.cast(kept, DType::kBool), iota(0, kept->rank()));
    return b_.select(has_run, kept, offered);
  }

  Value* keep_state(size_t index, Value* state) const {
    if (is_stateful()) layer_.scope().state(layer_.layer(), index, state->type()) = state;
    return state;
  }

  Builder& b_;
  Call layer_;
  std::vector<Cell> cells_;
};

/// Keras 2 passes them behind the sequence, and Keras 3 by name. Empty if there are none.
Values given_states(const Call& call, size_t count) {
  Flows states = call.flows(1);
  if (states.empty()) {
    states = call.flows();
    states.erase(states.begin());
  }
  if (!states.empty() && states.size() != count)
    throw invalid("it has {} states, but is given {}", count, states.size());
  Values values;
  for (const Flow& state : states) values.push_back(state.value);
  return values;
}

/// Keras 3 hands a layer its input's mask only if that input is the call's one tensor.
Flow sequence_of(const Call& call) {
  const Flow input = call.flows().at(0);
  const bool loses_mask = call.since(kKeras3) && !call["initial_state"].is_none() && call["mask"].is_none();
  return loses_mask ? Flow{input.value} : input;
}

Results recurrent(Builder& b, const Call& call) {
  const Recurrence layer(b, call);
  Results outputs = layer.run(sequence_of(call), given_states(call, layer.state_count()), call["go_backwards"].flag(),
                              call["zero_output_for_mask"].flag());
  if (call["return_sequences"].flag() && !call.since(kWrappersDropMasks)) outputs[0].mask = call.mask();
  if (!call["return_state"].flag()) outputs.resize(1);
  return outputs;
}

// ---- Both directions ----

struct Directions {
  Value* forward;
  Value* backward;
  Value* side_by_side;  ///< Their concatenation, where it comes for free.
  Values states;
};

Directions run_together(Builder& b, const Recurrence& forward, const Recurrence& backward, const Flow& input,
                        Values given) {
  const Cell& cell = forward.cells()[0];
  const Packing packing(b, forward.time_first(input.mask));
  given.resize(2 * cell.state_count());
  const Run run =
      cell.run_with(b, backward.cells()[0], packing.pack(forward.to_cells(input.value)), packing.lengths(), given);
  if (!forward.options()["return_sequences"].flag()) {
    return {packing.last_output(run.states[0]), packing.last_output(run.states[cell.state_count()]), nullptr,
            run.states};
  }
  Value* both = forward.from_cells(masked(b, packing.unpack(run.sequence), packing.mask()));
  return {slice_at(b, both, 2, 0), slice_at(b, both, 2, 1), merge_axes(b, both, 2, 4), run.states};
}

Directions run_apart(Builder& b, const Recurrence& forward, const Recurrence& backward, const Flow& input,
                     const Values& given) {
  const bool is_sequence = forward.options()["return_sequences"].flag();
  const bool starts_backwards = forward.options()["go_backwards"].flag();
  const auto middle = given.begin() + (given.empty() ? 0 : static_cast<int64_t>(forward.state_count()));
  // Standalone Keras lets a masked step repeat the one before, where later releases give zeros.
  const bool zeroes = is_sequence && !forward.options().writer().is_standalone();
  const Values ahead = forward.run(input, {given.begin(), middle}, starts_backwards, zeroes);
  const Values behind = backward.run(input, {middle, given.end()}, !starts_backwards, zeroes);
  const int64_t time_axis = forward.options()["time_major"].flag() ? 0 : 1;
  Directions result{
      ahead[0], is_sequence ? flip(b, behind[0], time_axis) : behind[0], nullptr, {ahead.begin() + 1, ahead.end()}};
  result.states.insert(result.states.end(), behind.begin() + 1, behind.end());
  return result;
}

Values merge_directions(Builder& b, const Call& call, const Directions& run) {
  const Item& mode = call["merge_mode"];
  if (mode.is_none()) return {run.forward, run.backward};
  if (mode == "concat")
    return {run.side_by_side != nullptr ? run.side_by_side : b.concat({run.forward, run.backward}, -1)};
  if (mode == "mul") return {b.mul(run.forward, run.backward)};
  if (mode == "sum") return {b.add(run.forward, run.backward)};
  if (mode == "ave") return {b.mul(b.add(run.forward, run.backward), 0.5)};
  throw call.unknown_choice("merge_mode");
}

Results bidirectional(Builder& b, const Call& call) {
  const Recurrence forward(b, call.of(call.part("forward_layer")));
  const Recurrence backward(b, call.of(call.part("backward_layer")));
  const Call& options = forward.options();
  const Flow input = sequence_of(call);
  const Values given = given_states(call, forward.state_count() + backward.state_count());
  const bool repeats = input.mask != nullptr && options["return_sequences"].flag() && call.writer().is_standalone();
  const bool is_plain = !repeats && forward.cells().size() == 1 && backward.cells().size() == 1 &&
                        !options["go_backwards"].flag() && !options["stateful"].flag() &&
                        forward.cells()[0].pairs_with(backward.cells()[0]);
  const Directions run =
      is_plain ? run_together(b, forward, backward, input, given) : run_apart(b, forward, backward, input, given);

  const bool keeps_mask = options["return_sequences"].flag() && !call.since(kWrappersDropMasks);
  Flows outputs;
  for (Value* output : merge_directions(b, call, run))
    outputs.push_back({b.cast(output, call.dtype()), keeps_mask ? call.mask() : nullptr});
  for (Value* state : options["return_state"].flag() ? run.states : Values()) outputs.push_back({state});
  return outputs;
}

/// A cell that a model calls itself, for one step.
Results single_step(Builder& b, const Call& call) {
  const Cell cell(b, call);
  const Values given = given_states(call, cell.state_count());
  if (given.empty()) throw invalid("it is given no states");
  Values states = cell.step(b, call.flows().at(0).value, given);
  states.insert(states.begin(), states[0]);
  return states;
}

Results stacked_cells(Builder& /*b*/, const Call& /*call*/) {
  throw unsupported("stacked cells only run inside an RNN layer");
}

// A layer saves its cell's options beside its own.
constexpr std::string_view kOptions =
    "inputs initial_state|states mask return_sequences return_state go_backwards stateful unroll time_major "
    "zero_output_for_mask cell units activation recurrent_activation use_bias unit_forget_bias reset_after "
    "implementation "
    "use_cudnn filters kernel_size strides padding data_format dilation_rate rank input_dim input_length";

constexpr auto kLayers = std::to_array<Definition>({
    {"SimpleRNN GRU LSTM CuDNNGRU CuDNNLSTM ConvLSTM1D ConvLSTM2D ConvLSTM3D", recurrent, kOptions, kDropsMask,
     layer_cell_weights},
    {"RNN", recurrent, kOptions},
    {"SimpleRNNCell GRUCell LSTMCell", single_step, kOptions, kDropsMask, cell_weights},
    {"StackedRNNCells", stacked_cells, "inputs cells"},
    {"Bidirectional", bidirectional, "inputs initial_state mask merge_mode=\"concat\" layer backward_layer"},
});

}  // namespace

Definitions recurrent_layers() { return kLayers; }

}  // namespace stretto::keras
