#include "backends/cpu/simd/cells.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/cells.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kCellSlack);

constexpr int kPanelVectors = 4;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kLineFloats = 16;
// Each weight is used once in a step, and comes from an outer cache. This far ahead hides the wait.
constexpr int64_t kPrefetchFloats = 256;

template <int Rows>
HWY_INLINE void add_product(const RowsProduct& p, int64_t k, V (&sums)[Rows][kPanelVectors]) {
  const float* row = p.panel + (k * kPanelWidth);
  STRETTO_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    const V weights = load(row + (v * kLanes));
    if (v * kLanes % kLineFloats == 0) __builtin_prefetch(row + (v * kLanes) + kPrefetchFloats);
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r][v] = hn::MulAdd(splat(p.x[(r * p.x_stride) + k]), weights, sums[r][v]);
  }
}

template <int Rows = kFewRows>
void multiply_rows(const RowsProduct& p) {
  if constexpr (Rows > 1) {
    if (p.rows < Rows) return multiply_rows<Rows - 1>(p);
  }
  // Two multiply-adds start in each cycle and take four, so a single row makes its eight sums of two sets.
  constexpr int kSets = Rows == 1 ? 2 : 1;
  V sums[kSets][Rows][kPanelVectors];
  STRETTO_UNROLL
  for (auto& set : sums) {
    STRETTO_UNROLL
    for (int i = 0; i < Rows * kPanelVectors; ++i) set[i / kPanelVectors][i % kPanelVectors] = splat(0);
  }
  int64_t k = 0;
  for (; k + kSets <= p.depth; k += kSets) {
    STRETTO_UNROLL
    for (int set = 0; set < kSets; ++set) add_product<Rows>(p, k + set, sums[set]);
  }
  if (k < p.depth) add_product<Rows>(p, k, sums[0]);

  STRETTO_UNROLL
  for (int i = 0; i < Rows * kPanelVectors; ++i) {
    const int r = i / kPanelVectors;
    const int v = i % kPanelVectors;
    const int64_t count = p.columns - (v * kLanes);
    if (count <= 0) continue;
    V sum = kSets == 1 ? sums[0][r][v] : sums[0][r][v] + sums[kSets - 1][r][v];
    if (p.bias != nullptr)
      sum = sum + (count < kLanes ? load_first(p.bias + (v * kLanes), count) : load(p.bias + (v * kLanes)));
    float* out = p.out + (r * p.out_stride) + (v * kLanes);
    count < kLanes ? store_first(sum, out, count) : store(sum, out);
  }
}

HWY_NOINLINE V through_row(const CellSettings::Function& function, V x) {
  alignas(64) float lanes[kLanes];
  const void* in = lanes;
  store(x, lanes);
  function.row(&in, lanes, kLanes, function.unary);
  return load(lanes);
}

/// One vector of units.
struct Units {
  const CellSettings& settings;
  const CellStep& step;
  int64_t first;

  HWY_INLINE V from_input(int64_t gate) const { return load(step.from_input + (gate * settings.hidden) + first); }
  HWY_INLINE V from_state(int64_t gate) const { return load(step.from_state + (gate * settings.hidden) + first); }
  HWY_INLINE V sum(int64_t gate) const { return from_input(gate) + from_state(gate); }

  /// The function that nearly every model has in this place is inlined.
  template <op::UnaryFn Usual>
  HWY_INLINE V apply(size_t which, V x) const {
    if (settings.functions[which].unary.fn != Usual) return through_row(settings.functions[which], x);
    return Usual == op::UnaryFn::kSigmoid ? sigmoid(x) : tanh(x);
  }

  HWY_INLINE V clipped(V x) const { return clamp(x, splat(-settings.clip), splat(settings.clip)); }
  HWY_INLINE V gate_of(V x) const { return apply<op::UnaryFn::kSigmoid>(0, clipped(x)); }
  HWY_INLINE V candidate_of(V x, size_t which = 1) const { return apply<op::UnaryFn::kTanh>(which, clipped(x)); }

  HWY_INLINE V lstm_gate(int64_t gate, V cell) const {
    if (step.peepholes == nullptr) return gate_of(sum(gate));
    const float* weights = step.peepholes + (gate * settings.hidden) + first;
    return gate_of(hn::MulAdd(load_first(weights, std::min(kLanes, settings.hidden - first)), cell, sum(gate)));
  }
};

void rnn(const CellSettings& settings, const CellStep& step) {
  for (int64_t i = 0; i < settings.hidden; i += kLanes) {
    const Units units{settings, step, i};
    store(units.candidate_of(units.sum(0), 0), step.state + i);
  }
}

void gru_reset(const CellSettings& settings, const CellStep& step) {
  for (int64_t i = 0; i < settings.hidden; i += kLanes) {
    const Units units{settings, step, i};
    store(units.gate_of(units.sum(1)) * load(step.state + i), step.memory + i);
  }
}

void gru(const CellSettings& settings, const CellStep& step) {
  for (int64_t i = 0; i < settings.hidden; i += kLanes) {
    const Units units{settings, step, i};
    const V update = units.gate_of(units.sum(0));
    const V reset = settings.reset_after ? units.gate_of(units.sum(1)) : splat(1);
    const V candidate = units.candidate_of(hn::MulAdd(reset, units.from_state(2), units.from_input(2)));
    store(hn::MulAdd(update, load(step.state + i), (splat(1) - update) * candidate), step.state + i);
  }
}

void lstm(const CellSettings& settings, const CellStep& step) {
  // In two loops, so that the chain of dependent functions in each is short enough for iterations to overlap.
  for (int64_t i = 0; i < settings.hidden; i += kLanes) {
    const Units units{settings, step, i};
    const V cell = load(step.memory + i);
    const V input = units.lstm_gate(0, cell);
    const V forget = settings.couple_forget ? splat(1) - input : units.lstm_gate(2, cell);
    store(hn::MulAdd(forget, cell, input * units.candidate_of(units.sum(3))), step.memory + i);
  }
  for (int64_t i = 0; i < settings.hidden; i += kLanes) {
    const Units units{settings, step, i};
    const V cell = load(step.memory + i);
    store(units.lstm_gate(1, cell) * units.apply<op::UnaryFn::kTanh>(2, cell), step.state + i);
  }
}

constexpr CellKernels kKernels{kPanelWidth, multiply_rows<>, rnn, gru_reset, gru, lstm};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const CellKernels& cell_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
