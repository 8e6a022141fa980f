// RNN, GRU and LSTM layers.
#include "backends/harness.h"

namespace stretto::test {
namespace {

using op::Cell;
using op::Direction;
using op::UnaryFn;

struct Sizes {
  int64_t steps;
  int64_t batch;
  int64_t inputs;
  int64_t hidden;
};

op::Recurrent usual_layer(Cell cell, Direction direction) {
  op::Recurrent layer{cell, direction};
  for (int i = 0; i < (direction == Direction::kBoth ? 2 : 1); ++i) {
    if (cell != Cell::kRnn) layer.activations.push_back({UnaryFn::kSigmoid});
    layer.activations.insert(layer.activations.end(), cell == Cell::kLstm ? 2 : 1, {UnaryFn::kTanh});
  }
  return layer;
}

std::vector<Tensor> random_inputs(Random& random, const op::Recurrent& layer, Sizes n) {
  const int64_t directions = layer.direction == Direction::kBoth ? 2 : 1;
  const int64_t rows = n.hidden * (layer.cell == Cell::kLstm ? 4 : layer.cell == Cell::kGru ? 3 : 1);
  // As in a trained layer, the weights are small enough that rounding errors do not grow from step to step.
  const auto weights = [&](int64_t depth) {
    const double bound = 1 / std::sqrt(static_cast<double>(depth + 1));
    return random.floats({directions, rows, depth}, -bound, bound);
  };
  std::vector<Tensor> inputs{
      random.floats({n.steps, n.batch, n.inputs}),
      weights(n.inputs),
      weights(n.hidden),
      random.maybe_floats({directions, 2, rows}),
      random.chance(0.4) ? random.tensor(DType::kI64, {n.batch}, 0, static_cast<double>(n.steps + 1)) : Tensor(),
      random.maybe_floats({directions, n.batch, n.hidden})};
  if (layer.cell == Cell::kLstm) {
    inputs.push_back(random.maybe_floats({directions, n.batch, n.hidden}));
    inputs.push_back(random.maybe_floats({directions, 3, n.hidden}));
  }
  return inputs;
}

TEST(Recurrent, TakesEveryCellDirectionAndOption) {
  for_each_seed(200, [](Random& random) {
    op::Recurrent layer = usual_layer(random.pick({Cell::kRnn, Cell::kGru, Cell::kLstm}),
                                      random.pick({Direction::kForward, Direction::kReverse, Direction::kBoth}));
    for (op::Unary& activation : layer.activations) {
      activation = random.pick({activation, activation, activation, op::Unary{UnaryFn::kHardSigmoid, 0.2F, 0.5F},
                                op::Unary{UnaryFn::kAtan}});
    }
    layer.clip = random.pick({0.0F, 0.0F, 0.4F});
    layer.reset_after = random.chance(0.5);
    layer.couple_forget = random.chance(0.3);
    const int64_t batch = random.chance(0.4) ? 1 : random.size(8);
    check(layer, random_inputs(random, layer, {random.size(6), batch, random.size(20), random.size(45)}), kSummed);
  });
}

TEST(Recurrent, DividesLargeLayersAmongThreads) {
  Random random(0);
  for (const Cell cell : {Cell::kGru, Cell::kLstm}) {
    for (const Direction direction : {Direction::kForward, Direction::kBoth}) {
      const op::Recurrent layer = usual_layer(cell, direction);
      for (const int64_t batch : {1, 9}) check(layer, random_inputs(random, layer, {3, batch, 9, 261}), kSummed);
    }
  }
}

TEST(Recurrent, RefusesALengthOutOfRange) {
  Random random(0);
  const op::Recurrent layer = usual_layer(Cell::kGru, Direction::kReverse);
  std::vector<Tensor> inputs = random_inputs(random, layer, {4, 2, 3, 5});
  for (const int64_t length : {-1, 5}) {
    inputs[4] = Tensor::of(DType::kI64, {2}, Ints{4, length});
    check_refused(layer, inputs, "a sequence length of " + std::to_string(length) + " is not between 0 and 4");
  }
}

}  // namespace
}  // namespace stretto::test
