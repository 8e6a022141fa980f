// The fused cells of TensorFlow 1. Their results include every gate, so they are spelled out, and where a model uses
// only the states, the passes make one operator of the loop.
#include <array>

#include "formats/tensorflow/operators.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

Value* dense(Builder& b, Value* x, Value* h, Value* weights, Value* bias) {
  return b.add(b.matmul(b.concat({x, h}, 1), weights), bias);
}

Value* hyperbolic_tangent(Builder& b, Value* x) { return b.unary(op::UnaryFn::kTanh, x); }

enum LstmInput { kX, kCell, kHidden, kKernel, kInputPeephole, kForgetPeephole, kOutputPeephole, kOffsets, kInputCount };

/// Returns the input gate, cell, forget gate, output gate, candidate, squashed cell and hidden state.
Values lstm_step(Builder& b, const Call& node, const Values& in) {
  const bool is_second_version = node.kind().ends_with("V2");
  Values gates = split_evenly(b, dense(b, in[kX], in[kHidden], in[kKernel], in[kOffsets]), 1, 4);
  if (is_second_version) std::swap(gates[1], gates[2]);
  const auto gate = [&](Value* sum, LstmInput peephole, Value* cell) {
    return b.sigmoid(node.flag("use_peephole") ? b.add(sum, b.mul(cell, in[peephole])) : sum);
  };
  Value* input = gate(gates[0], kInputPeephole, in[kCell]);
  Value* candidate = hyperbolic_tangent(b, gates[1]);
  Value* forget =
      gate(b.add(gates[2], node.real("forget_bias", is_second_version ? 0 : 1)), kForgetPeephole, in[kCell]);
  Value* cell = b.add(b.mul(candidate, input), b.mul(in[kCell], forget));
  if (const float clip = node.real("cell_clip", is_second_version ? 0 : 3); clip > 0) {
    cell = clamp(b, cell, b.scalar(cell, -clip), b.scalar(cell, clip));
  }
  Value* output = gate(gates[3], kOutputPeephole, cell);
  Value* squashed = hyperbolic_tangent(b, cell);
  return {input, cell, forget, output, candidate, squashed, b.mul(squashed, output)};
}

Values lstm_inputs(const Call& node, size_t first) {
  Values inputs;
  for (size_t i = 0; i < kInputCount; ++i) inputs.push_back(node.input(first + i));
  return inputs;
}

/// Input 0 says how many steps to take. The later ones give zeros.
Items lstm_sequence(Builder& b, const Call& node) {
  const Values outer = lstm_inputs(node, 1);
  const auto step = [&](Builder& in, const Capture& capture, Value* index, const Values& carried) {
    Values inputs{in.gather(capture(outer[kX]), index, 0), carried[0], carried[1]};
    for (size_t i = kKernel; i < kInputCount; ++i) inputs.push_back(capture(outer[i]));
    const Values results = lstm_step(in, node, inputs);
    return Iteration{{results[1], results.back()}, results};
  };
  Values results = loop(b, b.size(node.size(0)), nullptr, {outer[kCell], outer[kHidden]}, step).items;
  for (Value*& y : results) y = pad_axis(b, y, 0, 0, outer[kX]->size(0) - y->size(0));
  return results;
}

Items gru_step(Builder& b, const Call& node) {
  Value* x = node.input(0);
  Value* h = node.input(1);
  const Values sums = split_evenly(b, dense(b, x, h, node.input(2), node.input(4)), 1, 2);
  Value* reset = b.sigmoid(sums[0]);
  Value* update = b.sigmoid(sums[1]);
  Value* candidate = hyperbolic_tangent(b, dense(b, x, b.mul(reset, h), node.input(3), node.input(5)));
  return {reset, update, candidate, b.add(b.mul(update, h), b.mul(b.sub(1, update), candidate))};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlockLSTM", lstm_sequence},
    {"BlockLSTMV2", lstm_sequence},
    {"GRUBlockCell", gru_step},
    {"LSTMBlockCell", [](Builder& b, const Call& n) -> Items { return lstm_step(b, n, lstm_inputs(n, 0)); }},
});

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace stretto::tensorflow
