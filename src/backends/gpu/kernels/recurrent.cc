// Recurrent layers: one product for the inputs of all steps, and then a launch for each step, in which a team sums the
// gates of one hidden unit.
#include <set>

#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/teams.h"
#include "backends/gpu/kernels/tiles.h"
#include "ir/scalar_math.h"

namespace stretto::gpu {
namespace {

enum Input { kX, kW, kR, kBiases, kLengths, kFirstH, kFirstC, kPeepholes };

/// A GRU whose reset gate comes before the product needs all of that gate first, and so two launches for a step.
enum Phase { kWhole, kReset, kAfterReset };

constexpr std::string_view kDefinitions = R"(
enum { kRnn, kGru, kLstm };
enum { kWhole, kReset, kAfterReset };
FUNCTION float bounded(float x, float clip) { return clip <= 0 ? x : x < -clip ? -clip : x > clip ? clip : x; }
#define ACTIVATE(which, x) apply(direction == 0 ? a.activation[0][which] : a.activation[1][which], x)
#define GATE(which, x) ACTIVATE(which, bounded(x, a.clip))
)";

// `h` and `c` are null where they start as zeros. `reset` is the state times the reset gate.
constexpr std::string_view kBody = R"(
  SHARED float shared[GROUP_SIZE];
  const int unit = LINE;
  int direction = unit;
  const int j = split(&direction, a.hidden), item = split(&direction, a.batch);
  const int size = a.hidden.size, rows = a.gates * size;
  float from_state[4], from_input[4];
  UNROLL for (int g = 0; g < 4; ++g) {
    float sum = 0;
    if (g < a.gates && h) {
      GLOBAL const float* state = (a.phase == kAfterReset && g == 2 ? reset : h) + unit - j;
      FOR_EACH(i) sum += r[(direction * rows + g * size + j) * size + i] * state[i];
    }
    from_state[g] = total(sum, shared, a.teams);
  }
  if (MEMBER != 0 || unit >= a.teams.lines) return;

  const long length = lengths ? lengths[item] : a.steps;
  if (length < 0 || length > a.steps) fault[0] = 1, fault[1] = length;
  const int active = a.step < length && length <= a.steps;
  const int time = active && (direction == 1 || a.reverse) ? (int)length - 1 - a.step : a.step;
  const int position = (time * a.batch.size + item) * a.directions + direction;
  float state = h ? h[unit] : 0, cell = c ? c[unit] : 0;
  if (active) {
    float sum[4];
    UNROLL for (int g = 0; g < 4; ++g) {
      const int row = g * size + j, used = g < a.gates;
      from_input[g] = used ? projected[position * rows + row] + (bias ? bias[2 * direction * rows + row] : 0) : 0;
      from_state[g] += used && bias ? bias[(2 * direction + 1) * rows + row] : 0;
      sum[g] = from_input[g] + from_state[g];
    }
    if (a.cell == kLstm) {
      float peephole[3];
      UNROLL for (int g = 0; g < 3; ++g) peephole[g] = peepholes ? peepholes[(direction * 3 + g) * size + j] : 0;
      const float input = GATE(0, sum[0] + peephole[0] * cell);
      cell = (a.couple_forget ? 1 - input : GATE(0, sum[2] + peephole[2] * cell)) * cell + input * GATE(1, sum[3]);
      state = GATE(0, sum[1] + peephole[1] * cell) * ACTIVATE(2, cell);
    } else if (a.cell == kRnn) {
      state = GATE(0, sum[0]);
    } else {
      const float update = GATE(0, sum[0]), kept = GATE(0, sum[1]);
      const float candidate = GATE(1, from_input[2] + (a.phase == kWhole ? kept : 1) * from_state[2]);
      state = a.phase == kReset ? kept * state : (1 - update) * candidate + update * state;
    }
  }
  next_h[unit] = state;
  if (next_c) next_c[unit] = cell;
  if (y && a.step < a.steps) y[position * size + j] = active ? state : 0;
)";

Source make_source(const op::Recurrent& op) {
  // The usual two are always there, so that nearly all layers share one kernel.
  std::set<op::UnaryFn> functions{op::UnaryFn::kSigmoid, op::UnaryFn::kTanh};
  for (const op::Unary& activation : op.activations) functions.insert(activation.fn);
  std::string definitions = define_teams() + define_binary("add", op::BinaryFn::kAdd, DType::kF32) +
                            define_fold("total", "float", "add") + std::string(kDefinitions);
  std::string cases;
  for (const op::UnaryFn fn : functions) {
    definitions += define_unary(fmt::format("function{}", static_cast<int>(fn)), fn, DType::kF32);
    cases += fmt::format("f.function == {0} ? function{0}(x, f.a, f.b) : ", static_cast<int>(fn));
  }
  definitions += "typedef struct { int function; float a, b; } Activation;\n";
  definitions += fmt::format("FUNCTION float apply(const Activation f, float x) {{ return {}x; }}\n", cases);
  return {definitions,
          "const float* projected, const float* r, const float* bias, const long* lengths, const float* peepholes, "
          "const float* h, const float* c, const float* reset, float* next_h, float* next_c, float* y, long* fault",
          "Teams teams; Divisor hidden, batch; int cell, gates, directions, steps, reverse, couple_forget; float clip; "
          "Activation activation[2][3]; int step, phase;",
          std::string(kBody)};
}

/// The launches of one layer at known sizes.
class Steps {
 public:
  Steps(const op::Recurrent& op, const Routine& routine, LibraryKernel projection, const Site& site)
      : projection_(std::move(projection)),
        steps_(site.inputs[kX].shape()[0]),
        two_phases_(op.cell == op::Cell::kGru && !op.reset_after),
        state_bytes_(round_up(site.outputs[1].byte_size(), kDeviceAlignment)),
        states_(round_up(projection_.workspace_bytes, kDeviceAlignment)) {
    const int64_t batch = site.inputs[kX].shape()[1];
    const int64_t directions = site.inputs[kR].shape()[0];
    const int64_t rows = site.inputs[kR].shape()[1];
    const int64_t hidden = site.inputs[kR].shape()[2];
    scratch_bytes_ = projected_offset() + (checked_count(steps_ * batch * directions * rows) * size_of(DType::kF32));

    Teams teams(directions * batch * hidden, hidden, false);
    Words& words = teams.words.divisor(hidden).divisor(batch);
    words.ints({static_cast<int64_t>(op.cell), rows / hidden, directions, steps_});
    words.ints({op.direction == op::Direction::kReverse ? 1 : 0, op.couple_forget ? 1 : 0}).real(op.clip);
    const int64_t each = std::ssize(op.activations) / directions;
    for (int64_t i = 0; i < 6; ++i) {
      const op::Unary& activation = op.activations[((i / 3 % directions) * each) + (i % 3 % each)];
      words.ints({static_cast<int64_t>(activation.fn)}).attributes(activation);
    }
    first_ = routine.in_groups(teams.groups, words);
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(const Frame& f) const {
    const auto state = [&](int64_t index) { return f.scratch + states_ + (index * state_bytes_); };
    std::byte* projected = f.scratch + projected_offset();
    std::byte* reset = state(4);
    if (steps_ > 0) projection_.launch(*f.stream, {{f.inputs[kX], f.inputs[kW]}, projected, f.scratch});
    const void* h = f.input<void>(kFirstH);
    const void* c = f.input<void>(kFirstC);
    // Without any steps, one launch still hands the first state on.
    for (int64_t step = 0; step < std::max<int64_t>(steps_, 1); ++step) {
      const auto launch = [&](Phase phase, const void* next_h, const void* next_c, const void* y) {
        Dispatch dispatch = first_;
        dispatch.words.ints({step, phase});
        dispatch(*f.stream,
                 {projected, f.inputs[kR], f.input<void>(kBiases), f.input<void>(kLengths), f.input<void>(kPeepholes),
                  h, c, phase == kAfterReset ? reset : nullptr, next_h, next_c, y, f.fault});
      };
      const bool last = step + 1 >= steps_;
      const void* next_h = last ? f.outputs[1] : state(step % 2);
      const void* next_c = f.outputs.size() < 3 ? nullptr : last ? f.outputs[2] : state(2 + (step % 2));
      if (two_phases_) launch(kReset, reset, nullptr, nullptr);
      launch(two_phases_ ? kAfterReset : kWhole, next_h, next_c, f.outputs[0]);
      h = next_h;
      c = next_c;
    }
  }

 private:
  /// The scratch holds the projection's workspace, two each of h and c, the reset state, and the projected inputs.
  int64_t projected_offset() const { return round_up(states_ + (5 * state_bytes_), kDeviceAlignment); }

  LibraryKernel projection_;
  int64_t steps_;
  bool two_phases_;
  int64_t state_bytes_;
  int64_t states_;
  int64_t scratch_bytes_;
  Dispatch first_;  ///< Lacks the step and the phase.
};

}  // namespace

MaybeKernel lower(const op::Recurrent& op, const Node& node, const Target& target) {
  if (node.output()->dtype() != DType::kF32) return std::nullopt;
  const Routine routine(target.gpu, make_source(op));
  const TiledMatMul tiled(target.gpu, DType::kF32, {}, 2);
  return Kernel{[op, routine, tiled, choose = Chooser(target.libraries, node)](const Site& site) {
    const Ints& x = site.inputs[kX].shape();
    const Ints& w = site.inputs[kW].shape();
    const MatMulProblem problem{DType::kF32, 1, x[0] * x[1], w[0] * w[1], x[2], 0, 0, true};
    const Steps steps(op, routine, choose(problem, tiled.plan(problem)), site);
    return Call{"recurrent", [steps](const Frame& frame) { steps.run(frame); }, steps.scratch_bytes(),
                [count = x[0]](const Fault& fault) { return scalar::length_error(fault.value, count); }};
  }};
}

}  // namespace stretto::gpu
