// Recurrent layers: RNN, GRU and LSTM.
#include <algorithm>

#include "base/interrupt.h"
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

using Vector = std::vector<double>;
using Row = std::span<double>;

/// The part of an optional input that belongs to one direction, or zeros.
Vector share_of(Tensors in, size_t index, int64_t direction, int64_t length) {
  const Vector all = optional_values<double>(in, index);
  return all.empty() ? Vector(length)
                     : Vector(all.begin() + (direction * length), all.begin() + ((direction + 1) * length));
}

/// The weights of one direction, and the step that they define.
class Cell {
 public:
  Cell(const op::Recurrent& op, Tensors in, int64_t direction)
      : op_(op),
        hidden_(in[2].shape()[2]),
        rows_(in[2].shape()[1]),
        activations_(std::span(op.activations).subspan(direction * (op.activations.size() / in[2].shape()[0]))),
        w_(share_of(in, 1, direction, rows_ * in[1].shape()[2])),
        r_(share_of(in, 2, direction, rows_ * hidden_)),
        bias_(share_of(in, 3, direction, 2 * rows_)),
        peepholes_(share_of(in, 7, direction, 3 * hidden_)) {}

  void step(Row x, Row h, Row c) const {
    if (op_.cell == op::Cell::kLstm) return lstm_step(x, h, c);
    if (op_.cell == op::Cell::kGru) return gru_step(x, h);
    Vector before(h.begin(), h.end());
    for (int64_t j = 0; j < hidden_; ++j) h[j] = activate(0, from_input(0, j, x) + from_state(0, j, before));
  }

 private:
  void gru_step(Row x, Row h) const {
    Vector before(h.begin(), h.end());
    const auto gate = [&](int64_t g, int64_t j) { return activate(0, from_input(g, j, x) + from_state(g, j, before)); };
    Vector reset(hidden_);
    for (int64_t j = 0; j < hidden_; ++j) reset[j] = gate(1, j) * before[j];
    for (int64_t j = 0; j < hidden_; ++j) {
      const double remembered = op_.reset_after ? gate(1, j) * from_state(2, j, before) : from_state(2, j, reset);
      const double update = gate(0, j);
      h[j] = ((1 - update) * activate(1, from_input(2, j, x) + remembered)) + (update * before[j]);
    }
  }

  void lstm_step(Row x, Row h, Row c) const {
    Vector before(h.begin(), h.end());
    for (int64_t j = 0; j < hidden_; ++j) {
      const auto sum = [&](int64_t g) { return from_input(g, j, x) + from_state(g, j, before); };
      const auto gate = [&](int64_t g) { return activate(0, sum(g) + (peepholes_[(g * hidden_) + j] * c[j])); };
      const double input = gate(0);
      const double forget = op_.couple_forget ? 1 - input : gate(2);
      c[j] = (forget * c[j]) + (input * activate(1, sum(3)));
      h[j] = gate(1) * scalar::apply(activations_[2], c[j]);  // The output gate sees the new cell.
    }
  }

  double from_input(int64_t gate, int64_t j, Row x) const {
    const int64_t row = (gate * hidden_) + j;
    return std::inner_product(x.begin(), x.end(), w_.begin() + (row * std::ssize(x)), bias_[row]);
  }

  double from_state(int64_t gate, int64_t j, Row h) const {
    const int64_t row = (gate * hidden_) + j;
    return std::inner_product(h.begin(), h.end(), r_.begin() + (row * hidden_), bias_[rows_ + row]);
  }

  double activate(size_t which, double x) const {
    return scalar::apply(activations_[which], op_.clip > 0 ? std::clamp<double>(x, -op_.clip, op_.clip) : x);
  }

  const op::Recurrent& op_;
  int64_t hidden_;
  int64_t rows_;
  std::span<const op::Unary> activations_;
  Vector w_;
  Vector r_;
  Vector bias_;
  Vector peepholes_;
};

}  // namespace

void run(const op::Recurrent& op, Tensors in, Tensors out) {
  const int64_t steps = in[0].shape()[0];
  const int64_t batch = in[0].shape()[1];
  const int64_t inputs = in[0].shape()[2];
  const int64_t directions = in[2].shape()[0];
  const int64_t hidden = in[2].shape()[2];
  Ints lengths = optional_values<int64_t>(in, 4);
  lengths.resize(batch, steps);
  Vector x = in[0].to_vector<double>();
  Vector y(out[0].count());
  Vector h = share_of(in, 5, 0, out[1].count());
  Vector c = share_of(in, 6, 0, out[1].count());

  for (int64_t d = 0; d < directions; ++d) {
    const Cell cell(op, in, d);
    const bool reverse = d == 1 || op.direction == op::Direction::kReverse;
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t length = scalar::checked_length(lengths[b], steps);
      const Row state = Row(h).subspan(((d * batch) + b) * hidden, hidden);
      const Row memory = Row(c).subspan(((d * batch) + b) * hidden, hidden);
      for (int64_t i = 0; i < length; ++i) {
        check_interrupt();
        const int64_t at = ((reverse ? length - 1 - i : i) * batch) + b;
        cell.step(Row(x).subspan(at * inputs, inputs), state, memory);
        std::ranges::copy(state, y.begin() + (((at * directions) + d) * hidden));
      }
    }
  }
  out[0].assign(y);
  out[1].assign(h);
  if (op.cell == op::Cell::kLstm) out[2].assign(c);
}

}  // namespace stretto::eval
