// RNN, GRU and LSTM layers. The inputs of all steps go through one product; only the state's is left inside the loop.
#include <algorithm>
#include <limits>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/cells.h"
#include "backends/cpu/storage.h"
#include "base/interrupt.h"
#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

enum Input { kX, kInputWeights, kStateWeights, kBiases, kLengths, kFirstState, kFirstMemory, kPeepholes };

// The bytes of weights that arrive from the outer caches in a cycle, which is all that a few rows wait for.
constexpr int64_t kWeightBytesPerCycle = 24;
constexpr int64_t kCyclesPerUnit = 12;

struct Matrix {
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

/// out = x * weights' + bias, for weights [out.columns, x.columns].
class Projection {
 public:
  Projection(Isa isa, Matrix x, Matrix out, int threads, PanelFormat format)
      : kernels_(&cell_kernels(isa)),
        transpose_(transpose_kernel(isa)),
        rows_(x.rows),
        depth_(x.columns),
        columns_(out.columns),
        x_stride_(x.stride),
        out_stride_(out.stride),
        panels_(isa, depth_, columns_, format) {
    // A Gemm has a kernel of its own for a few rows and narrow weights.
    if (x.rows > kFewRows || format.storage != Storage::kF32) {
      gemm_.emplace(isa, GemmShape::plain(x.rows, depth_, x.stride, columns_, out.stride), op::Unary{}, threads,
                    format);
    }
  }

  std::string layout() const {
    return panels_.name((gemm_ ? "panels of " : "wide panels of ") + std::to_string(columns_));
  }
  int64_t floats() const { return gemm_ ? panels_.floats() : depth_ * round_up(columns_, kernels_->panel_width); }

  void pack(const float* weights, float* packed, Team& team) const {
    if (gemm_) {
      panels_.for_each(team, 1, [&](int64_t, int64_t panel) { panels_.pack(panel, weights, {1, depth_}, packed); });
      return;
    }
    const int64_t width = kernels_->panel_width;
    team.for_ranges(ceil_div(columns_, width), depth_ * width, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t column = begin * width; column < end * width; column += width) {
        const int64_t count = std::min(width, columns_ - column);
        if (count < width) std::fill_n(packed + (column * depth_), depth_ * width, 0.0F);
        transpose_(weights + (column * depth_), depth_, packed + (column * depth_), width, count, depth_);
      }
    });
  }

  /// Where weights exceed the cache, going `backwards` every other time begins with those that are still in it.
  void run(const GemmOperands& operands, Team& team, bool backwards = false) const {
    if (gemm_) return gemm_->run(team, [&](int64_t) { return operands; });
    const int64_t width = kernels_->panel_width;
    const int64_t panels = ceil_div(columns_, width);
    // One slice for each thread, so that it finds its weights in its own cache at the next step.
    const double cycles = static_cast<double>(floats()) * sizeof(float) / kWeightBytesPerCycle;
    const int64_t slices = std::min<int64_t>(Team::useful_tasks(cycles, team.threads()), team.threads());
    team.for_each(slices, [&](int64_t slice, int /*thread*/) {
      const int64_t begin = panels * slice / slices;
      const int64_t end = panels * (slice + 1) / slices;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = (backwards ? begin + end - 1 - i : i) * width;
        kernels_->multiply_rows({operands.left, rows_, depth_, x_stride_, operands.packed_right + (column * depth_),
                                 operands.bias != nullptr ? operands.bias + column : nullptr, operands.out + column,
                                 std::min(width, columns_ - column), out_stride_});
      }
    });
  }

  int64_t weights() const { return depth_ * columns_; }

 private:
  const CellKernels* kernels_;
  TransposeFunction transpose_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t x_stride_;
  int64_t out_stride_;
  Panels panels_;
  std::optional<Gemm> gemm_;  ///< For more than a few rows.
};

/// The weights of each direction divide among `parts`, in order.
Packing pack_directions(const std::vector<Projection>& parts, int64_t directions) {
  int64_t floats = 0;
  for (const Projection& part : parts) floats += part.floats();
  return {"recurrent " + parts[0].layout(), checked_mul(floats, directions),
          [=](const float* from, float* to, Team& team) {
            for (int64_t direction = 0; direction < directions; ++direction) {
              for (const Projection& part : parts) {
                part.pack(from, to, team);
                from += part.weights();
                to += part.floats();
              }
            }
          }};
}

class Layer {
 public:
  Layer(Isa isa, const Site& site, const WeightStore& input_store, const WeightStore& state_store, Scratch& scratch);

  void run(const Frame& frame) const;

 private:
  static const float* share_of(const Frame& frame, Input input, int64_t index, int64_t floats) {
    return frame.input(input) != nullptr ? frame.input(input) + (index * floats) : nullptr;
  }
  void load_state(const float* from, float* to) const;
  void store_state(const float* from, float* to) const;
  void run_direction(const Frame& frame, int direction, const float* w, const float* r, Team& team) const;

  const CellKernels* kernels_;
  op::Cell cell_;
  bool reverse_;
  int64_t steps_;
  int64_t batch_;
  int directions_;
  int64_t hidden_;
  int64_t gate_rows_;
  int64_t state_stride_;
  /// Each direction has a thread to itself, and never waits for another.
  bool side_by_side_;
  std::vector<CellSettings> settings_;
  Projection of_input_;
  /// A GRU that resets first has a second product, for its candidate.
  std::vector<Projection> of_state_;
  std::optional<PackedInput> input_weights_;
  std::optional<PackedInput> state_weights_;
  Scratch::Part<float> from_input_;
  Scratch::Part<float> from_state_;
  Scratch::Part<float> state_;
  Scratch::Part<float> memory_;
};

/// Whether threads are better spent on the two directions than on the pieces of each step.
bool runs_side_by_side(const Site& site) {
  const Ints& x = site.inputs[kX].shape();
  const Ints& r = site.inputs[kStateWeights].shape();
  const double step_cycles = static_cast<double>(r[1] * r[2]) * static_cast<double>(x[1] + 2) / 16;
  if (r[0] == 1 || Team::useful_tasks(2 * step_cycles * static_cast<double>(x[0]), site.threads) == 1) return false;
  return site.threads <= 3 || Team::useful_tasks(step_cycles, site.threads) <= 3;
}

CellSettings settings_of(Isa isa, const op::Recurrent& op, std::span<const op::Unary> activations, int64_t hidden) {
  CellSettings settings{
      {}, hidden, op.clip > 0 ? op.clip : std::numeric_limits<float>::infinity(), op.reset_after, op.couple_forget};
  std::ranges::transform(activations, settings.functions.begin(), [&](const op::Unary& unary) {
    return CellSettings::Function{unary, unary_row(isa, unary.fn, DType::kF32)};
  });
  return settings;
}

Layer::Layer(Isa isa, const Site& site, const WeightStore& input_store, const WeightStore& state_store,
             Scratch& scratch)
    : kernels_(&cell_kernels(isa)),
      cell_(site.as<op::Recurrent>().cell),
      reverse_(site.as<op::Recurrent>().direction == op::Direction::kReverse),
      steps_(site.inputs[kX].shape()[0]),
      batch_(site.inputs[kX].shape()[1]),
      directions_(static_cast<int>(site.inputs[kStateWeights].shape()[0])),
      hidden_(site.inputs[kStateWeights].shape()[2]),
      gate_rows_(site.inputs[kStateWeights].shape()[1]),
      state_stride_(round_up(hidden_, kCellSlack)),
      side_by_side_(runs_side_by_side(site)),
      of_input_(isa, {steps_ * batch_, site.inputs[kX].shape()[2], site.inputs[kX].shape()[2]},
                {steps_ * batch_, gate_rows_, gate_rows_}, side_by_side_ ? 1 : site.threads, input_store.format) {
  const auto& op = site.as<op::Recurrent>();
  const size_t each = op.activations.size() / directions_;
  for (size_t first = 0; first < op.activations.size(); first += each) {
    settings_.push_back(settings_of(isa, op, std::span(op.activations).subspan(first, each), hidden_));
  }
  const bool resets_first = cell_ == op::Cell::kGru && !op.reset_after;
  for (const int64_t columns : resets_first ? Ints{2 * hidden_, hidden_} : Ints{gate_rows_}) {
    of_state_.emplace_back(isa, Matrix{batch_, hidden_, state_stride_}, Matrix{batch_, columns, gate_rows_},
                           side_by_side_ ? 1 : site.threads, state_store.format);
  }
  input_weights_.emplace(site, kInputWeights, input_store.cache, pack_directions({of_input_}, directions_), scratch);
  state_weights_.emplace(site, kStateWeights, state_store.cache, pack_directions(of_state_, directions_), scratch);
  const int copies = side_by_side_ ? directions_ : 1;
  from_input_ = scratch.add(checked_add(checked_mul(steps_ * batch_, gate_rows_), kCellSlack), copies);
  from_state_ = scratch.add((batch_ * gate_rows_) + kCellSlack, copies);
  state_ = scratch.add(batch_ * state_stride_, copies);
  memory_ = scratch.add(batch_ * state_stride_, copies);
}

void Layer::load_state(const float* from, float* to) const {
  std::fill_n(to, batch_ * state_stride_, 0.0F);
  for (int64_t b = 0; from != nullptr && b < batch_; ++b)
    std::copy_n(from + (b * hidden_), hidden_, to + (b * state_stride_));
}

void Layer::store_state(const float* from, float* to) const {
  for (int64_t b = 0; b < batch_; ++b) std::copy_n(from + (b * state_stride_), hidden_, to + (b * hidden_));
}

void Layer::run(const Frame& frame) const {
  if (const auto* lengths = frame.input<int64_t>(kLengths)) {
    for (int64_t b = 0; b < batch_; ++b) scalar::checked_length(lengths[b], steps_);
  }
  const float* w = input_weights_->get(frame);
  const float* r = state_weights_->get(frame);
  if (side_by_side_) {
    frame.team.for_each(directions_, [&](int64_t direction, int /*thread*/) {
      Team alone(1);
      run_direction(frame, static_cast<int>(direction), w, r, alone);
    });
  } else {
    for (int direction = 0; direction < directions_; ++direction) run_direction(frame, direction, w, r, frame.team);
  }
}

void Layer::run_direction(const Frame& frame, int direction, const float* w, const float* r, Team& team) const {
  const int copy = side_by_side_ ? direction : 0;
  float* from_input = from_input_.in(frame, copy);
  float* from_state = from_state_.in(frame, copy);
  float* state = state_.in(frame, copy);
  float* memory = memory_.in(frame, copy);
  const auto* lengths = frame.input<int64_t>(kLengths);
  const float* peepholes = share_of(frame, kPeepholes, direction, 3 * hidden_);
  const float* input_bias = share_of(frame, kBiases, direction, 2 * gate_rows_);
  const auto state_bias = [&](int64_t row) { return input_bias != nullptr ? input_bias + gate_rows_ + row : nullptr; };
  const bool resets_first = of_state_.size() > 1;
  r += direction * (of_state_[0].floats() + (resets_first ? of_state_[1].floats() : 0));

  load_state(share_of(frame, kFirstState, direction, batch_ * hidden_), state);
  load_state(share_of(frame, kFirstMemory, direction, batch_ * hidden_), memory);
  if (steps_ > 0) of_input_.run({frame.input(kX), w + (direction * of_input_.floats()), from_input, input_bias}, team);

  const CellFunction finish = cell_ == op::Cell::kLstm  ? kernels_->lstm
                              : cell_ == op::Cell::kGru ? kernels_->gru
                                                        : kernels_->rnn;
  for (int64_t i = 0; i < steps_; ++i) {
    check_interrupt();
    const int64_t t = reverse_ || direction == 1 ? steps_ - 1 - i : i;
    // A sequence sits out the steps past its length, whichever end they are at.
    const auto apply = [&](CellFunction function) {
      team.for_ranges(batch_, hidden_ * kCyclesPerUnit, [&](int64_t begin, int64_t end, int /*thread*/) {
        for (int64_t b = begin; b < end; ++b) {
          const CellStep step{from_input + (((t * batch_) + b) * gate_rows_), from_state + (b * gate_rows_), peepholes,
                              state + (b * state_stride_), memory + (b * state_stride_)};
          const bool active = lengths == nullptr || t < lengths[b];
          if (active) function(settings_[direction], step);
          float* y = frame.output() + (((((t * batch_) + b) * directions_) + direction) * hidden_);
          if (function == finish) active ? std::copy_n(step.state, hidden_, y) : std::fill_n(y, hidden_, 0.0F);
        }
      });
    };
    of_state_[0].run({state, r, from_state, state_bias(0)}, team, i % 2 == 1);
    if (resets_first) {
      apply(kernels_->gru_reset);
      of_state_[1].run({memory, r + of_state_[0].floats(), from_state + (2 * hidden_), state_bias(2 * hidden_)}, team);
    }
    apply(finish);
  }

  store_state(state, frame.output(1) + (direction * batch_ * hidden_));
  if (cell_ == op::Cell::kLstm) store_state(memory, frame.output(2) + (direction * batch_ * hidden_));
}

}  // namespace

MaybeKernel lower(const op::Recurrent& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  const auto plan = [isa = machine.isa, input_store = store_for(machine, node, kInputWeights),
                     state_store = store_for(machine, node, kStateWeights)](const Site& site) -> Call {
    Scratch scratch;
    const Layer layer(isa, site, input_store, state_store, scratch);
    return {"recurrent", [layer](const Frame& frame) { layer.run(frame); }, scratch.bytes()};
  };
  return Kernel{plan, {kInputWeights, kStateWeights}};
}

}  // namespace stretto::cpu
