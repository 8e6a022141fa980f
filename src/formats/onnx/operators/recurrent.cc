// Recurrent layers. The graph's operator has ONNX's order of gates, so the weights pass through as they are.
#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "formats/onnx/operators.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

using op::Cell;
using op::UnaryFn;

/// Hands out the node's alphas or betas, in order, to the activations that take one.
class Parameters {
 public:
  explicit Parameters(std::vector<float> values) : values_(std::move(values)) {}
  float next(float fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t used_ = 0;
};

op::Unary parse_activation(const std::string& spelling, Parameters& alphas, Parameters& betas) {
  std::string name = spelling;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name == "relu") return op::kRelu;
  if (name == "tanh") return {UnaryFn::kTanh};
  if (name == "sigmoid") return {UnaryFn::kSigmoid};
  if (name == "softplus") return {UnaryFn::kSoftplus};
  if (name == "leakyrelu") return {UnaryFn::kLeakyRelu, alphas.next(0.01F)};
  if (name == "elu") return {UnaryFn::kElu, alphas.next(1)};
  if (name == "hardsigmoid") return {UnaryFn::kHardSigmoid, alphas.next(0.2F), betas.next(0.5F)};
  if (name == "affine" && alphas.next(1) == 1 && betas.next(0) == 0) return {UnaryFn::kIdentity};
  throw unsupported("the activation {} is not supported in a recurrent layer", quote(spelling));
}

std::vector<op::Unary> activations_of(const Call& node, Cell cell, size_t directions) {
  const Names usual = cell == Cell::kRnn   ? Names{"Tanh"}
                      : cell == Cell::kGru ? Names{"Sigmoid", "Tanh"}
                                           : Names{"Sigmoid", "Tanh", "Tanh"};
  Names names = node.has("activations") ? node.attribute("activations")->strings : Names();
  if (names.empty()) {
    for (size_t i = 0; i < directions; ++i) names.insert(names.end(), usual.begin(), usual.end());
  }
  // RNN's default lists two whatever the direction, and some exporters write it out.
  if (cell == Cell::kRnn && names.size() > directions) names.resize(directions);
  Parameters alphas(node.reals("activation_alpha"));
  Parameters betas(node.reals("activation_beta"));
  std::vector<op::Unary> activations;
  for (const std::string& name : names) activations.push_back(parse_activation(name, alphas, betas));
  return activations;
}

template <Cell Kind>
Items recurrent(Builder& b, const Call& node) {
  using enum op::Direction;
  op::Recurrent layer{Kind};
  layer.direction =
      node.choice<op::Direction>("direction", {{"forward", kForward}, {"reverse", kReverse}, {"bidirectional", kBoth}});
  layer.activations = activations_of(node, Kind, layer.direction == kBoth ? 2 : 1);
  layer.clip = node.real("clip", 0);
  layer.reset_after = node.flag("linear_before_reset");
  layer.couple_forget = node.flag("input_forget");

  const bool batch_first = node.flag("layout");
  const auto swapped = [&](Value* x) { return x != nullptr && batch_first ? b.move_axis(x, 0, 1) : x; };
  const auto in_parts = [&](Value* x, int64_t count) {
    return x != nullptr ? split_axis(b, x, -1, {count, floor_div(x->size(-1), count)}) : nullptr;
  };
  Value* lengths = node.optional(4) != nullptr ? b.cast(node.input(4), DType::kI64) : nullptr;
  Values outputs =
      b.apply_all(layer, {swapped(node.input(0)), node.input(1), node.input(2), in_parts(node.optional(3), 2), lengths,
                          swapped(node.optional(5)), swapped(node.optional(6)), in_parts(node.optional(7), 3)});
  for (Value*& output : outputs) output = swapped(output);
  if (!batch_first) outputs[0] = b.move_axis(outputs[0], 2, 1);
  return outputs;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"GRU", recurrent<Cell::kGru>},
    {"LSTM", recurrent<Cell::kLstm>},
    {"RNN", recurrent<Cell::kRnn>},
});

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace stretto::onnx
