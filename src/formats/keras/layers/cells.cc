#include "formats/keras/layers/cells.h"

#include <algorithm>

#include "formats/keras/shared.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/normalization.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"
#include "ir/shape_rules.h"

namespace stretto::keras {
namespace {

using op::UnaryFn;

constexpr std::string_view kGates = "recurrent_activation";
constexpr std::string_view kCandidate = "activation";

bool mentions(const Layer& layer, std::string_view word) { return layer.kind.find(word) != std::string::npos; }

op::Cell kind_of(const Layer& layer) {
  return mentions(layer, "LSTM") ? op::Cell::kLstm : mentions(layer, "GRU") ? op::Cell::kGru : op::Cell::kRnn;
}

int64_t gate_count(op::Cell kind) { return kind == op::Cell::kLstm ? 4 : kind == op::Cell::kGru ? 3 : 1; }

Value* cell_weight(const Call& owner, const std::string& name) {
  Value* own = owner.weight(name);
  return own != nullptr ? own : owner.weight("cell/" + name);
}

}  // namespace

Cell::Cell(Builder& b, const Call& owner)
    : owner_(owner),
      kind_(kind_of(owner.layer())),
      is_convolutional_(mentions(owner.layer(), "ConvLSTM")),
      reset_after_(owner["reset_after"].flag() || owner.layer().kind == "CuDNNGRU"),
      kernel_(cell_weight(owner, "kernel")),
      recurrent_kernel_(cell_weight(owner, "recurrent_kernel")),
      bias_(cell_weight(owner, "bias")) {
  if (kernel_ == nullptr || recurrent_kernel_ == nullptr)
    throw invalid("{} is no recurrent cell", describe(owner.layer()));
  const Dim units = owner[is_convolutional_ ? "filters" : "units"].integer();
  const Dim rows = units * gate_count(kind_);
  if (kernel_->size(-1) != rows || recurrent_kernel_->size(-1) != rows || recurrent_kernel_->size(-2) != units) {
    throw invalid("the kernels {} and {} do not fit {} units", to_string(kernel_->shape()),
                  to_string(recurrent_kernel_->shape()), to_string(units));
  }
  if (bias_ == nullptr || bias_->shape() == Shape{rows}) return;
  if (bias_->rank() == 1) undo_cudnn_layout(b);
  const Values halves = split_evenly(b, b.reshape(bias_, {rows * 2}), 0, 2);
  const bool keeps_both = kind_ == op::Cell::kGru && reset_after_;
  if (!keeps_both && kind_ != op::Cell::kLstm)
    throw invalid("the bias {} needs reset_after", to_string(bias_->shape()));
  bias_ = keeps_both ? halves[0] : b.add(halves[0], halves[1]);
  recurrent_bias_ = keeps_both ? halves[1] : nullptr;
}

/// cuDNN read each gate's block of elements as the transposed matrix. Its doubled bias gives such weights away.
void Cell::undo_cudnn_layout(Builder& b) {
  for (Value** kernel : {&kernel_, &recurrent_kernel_}) {
    Values gates = split_evenly(b, *kernel, 1, gate_count(kind_));
    for (Value*& gate : gates) gate = b.transpose(b.reshape(gate, {gate->size(1), gate->size(0)}), {1, 0});
    *kernel = b.concat(gates, 1);
  }
}

Shape Cell::state_shape(const Value* sequence) const {
  const Dim& units = recurrent_kernel_->size(-2);
  if (!is_convolutional_) return {sequence->size(1), units};
  Graph scratch;
  Value* image = scratch.add_input("", {sequence->dtype(), sizes_between(sequence, 1, sequence->rank())});
  const op::Window window = window_over(owner_, image, to_ints(sizes_between(kernel_, 0, kernel_->rank() - 2)));
  Shape shape{sequence->size(1)};
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    shape.push_back(window_output_size(window, axis, image->shape()[axis + 1]));
  }
  return joined(std::move(shape), {units});
}

// ---- Step by step ----

/// The cuDNN layers name no activations.
Value* Cell::squash(Builder& b, Value* x, std::string_view attribute) const {
  if (!mentions(owner_.layer(), "CuDNN")) return owner_.activate(b, x, attribute);
  return b.unary(attribute == kGates ? UnaryFn::kSigmoid : UnaryFn::kTanh, x);
}

Value* Cell::from_input(Builder& b, Value* x) const {
  return scale_and_shift(b, is_convolutional_ ? convolve(b, owner_, x, kernel_) : b.matmul(x, kernel_), nullptr, bias_);
}

Values Cell::advance(Builder& b, Value* driven, const Values& states, Value* recurrent_kernel,
                     Value* recurrent_bias) const {
  Value* h = states.at(0);
  const auto from_state = [&] {
    if (!is_convolutional_) return scale_and_shift(b, b.matmul(h, recurrent_kernel), nullptr, recurrent_bias);
    op::Window window = make_window(to_ints(sizes_between(recurrent_kernel, 0, recurrent_kernel->rank() - 2)));
    pad_same(window, spatial_sizes(h, window), OddPixel::kAfter);
    return b.apply(op::Conv{window}, {h, filter_of(b, owner_, recurrent_kernel)});
  };
  if (kind_ == op::Cell::kRnn) return {squash(b, b.add(from_state(), driven), kCandidate)};
  if (kind_ == op::Cell::kLstm) {
    const Values sums = split_evenly(b, b.add(from_state(), driven), -1, 4);
    const auto gate = [&](size_t index) { return squash(b, sums[index], kGates); };
    Value* c = b.add(b.mul(gate(1), states.at(1)), b.mul(gate(0), squash(b, sums[2], kCandidate)));
    return {b.mul(gate(3), squash(b, c, kCandidate)), c};
  }
  const Values own = split_evenly(b, driven, -1, 3);
  const Values remembered = split_evenly(b, from_state(), -1, 3);
  Value* update = squash(b, b.add(own[0], remembered[0]), kGates);
  Value* reset = squash(b, b.add(own[1], remembered[1]), kGates);
  Value* kept = reset_after_ ? b.mul(reset, remembered[2])
                             : b.matmul(b.mul(reset, h), split_evenly(b, recurrent_kernel, -1, 3)[2]);
  return {b.add(b.mul(update, h), b.mul(b.sub(1, update), squash(b, b.add(own[2], kept), kCandidate)))};
}

Values Cell::step(Builder& b, Value* x, const Values& states) const {
  return advance(b, from_input(b, x), states, recurrent_kernel_, recurrent_bias_);
}

/// The input's share of every step is computed at once, in front of the loop.
Run Cell::run_in_loop(Builder& b, Value* sequence, Value* lengths, const Values& states) const {
  Value* driven = split_axis(b, from_input(b, merge_axes(b, sequence, 0, 2)), 0, sizes_between(sequence, 0, 2));
  const auto body = [&](Builder& inner, const Capture& capture, Value* index, const Values& before) {
    Value* now = inner.gather(capture(driven), index, 0);
    Values after = advance(inner, now, before, capture(recurrent_kernel_), capture(recurrent_bias_));
    Value* is_active = lengths != nullptr ? inner.less(index, capture(lengths)) : nullptr;
    Value* output = masked(inner, after[0], is_active);
    for (size_t i = 0; is_active != nullptr && i < after.size(); ++i) {
      after[i] = inner.select(align_mask(inner, is_active, after[i]->rank()), after[i], before[i]);
    }
    return Iteration{after, {output}};
  };
  const Iteration last = loop(b, b.size(sequence->size(0)), nullptr, states, body);
  return {last.items.at(0), last.carried};
}

// ---- As one operator ----

std::optional<op::Recurrent> Cell::as_operator() const {
  if (is_convolutional_) return std::nullopt;
  op::Recurrent layer{.cell = kind_, .reset_after = reset_after_};
  std::vector<std::string_view> attributes{kCandidate};
  if (kind_ != op::Cell::kRnn) attributes.insert(attributes.begin(), kGates);
  if (kind_ == op::Cell::kLstm) attributes.push_back(kCandidate);
  for (const std::string_view attribute : attributes) {
    // An activation will do if it builds to one node, or to none.
    Graph scratch;
    Builder probe(scratch);
    Value* x = scratch.add_input("", {kernel_->dtype(), {1, recurrent_kernel_->size(0)}});
    const Node* node = squash(probe, x, attribute)->producer();
    if (node != nullptr && (node->as<op::Unary>() == nullptr || node->input(0) != x)) return std::nullopt;
    layer.activations.push_back(node != nullptr ? *node->as<op::Unary>() : op::Unary());
  }
  return layer;
}

Values Cell::operator_weights(Builder& b) const {
  // Keras orders an LSTM's gates as input, forget, candidate, output.
  const auto reordered = [&](Value* x) {
    return kind_ == op::Cell::kLstm ? b.concat(permute(split_evenly(b, x, -1, 4), Ints{0, 3, 1, 2}), -1) : x;
  };
  const auto matrix = [&](Value* kernel) { return b.unsqueeze(b.transpose(reordered(kernel), {1, 0}), {0}); };
  const auto or_zeros = [&](Value* bias) {
    return bias != nullptr ? reordered(bias) : b.full(kernel_->dtype(), {kernel_->size(-1)}, 0);
  };
  return {matrix(kernel_), matrix(recurrent_kernel_),
          b.unsqueeze(stack(b, {or_zeros(bias_), or_zeros(recurrent_bias_)}, 0), {0})};
}

Run Cell::run(Builder& b, Value* sequence, Value* lengths, const Values& states) const {
  const std::optional<op::Recurrent> layer = as_operator();
  if (!layer) {
    Values initial = states;
    std::ranges::replace(initial, nullptr, b.full(sequence->dtype(), state_shape(sequence), 0));
    return run_in_loop(b, sequence, lengths, initial);
  }
  Values inputs = operator_weights(b);
  inputs.insert(inputs.begin(), sequence);
  inputs.push_back(lengths);
  for (Value* state : states) inputs.push_back(state != nullptr ? b.unsqueeze(state, {0}) : nullptr);
  const Values outputs = b.apply_all(*layer, inputs);
  Run result{b.squeeze(outputs[0], {2})};
  for (Value* state : std::span(outputs).subspan(1)) result.states.push_back(b.squeeze(state, {0}));
  return result;
}

bool Cell::pairs_with(const Cell& backward) const {
  return kind_ == backward.kind_ && reset_after_ == backward.reset_after_ &&
         kernel_->type() == backward.kernel_->type() && as_operator() && backward.as_operator();
}

Run Cell::run_with(Builder& b, const Cell& backward, Value* sequence, Value* lengths, const Values& states) const {
  op::Recurrent layer = as_operator().value();
  layer.direction = op::Direction::kBoth;
  std::ranges::copy(backward.as_operator().value().activations, std::back_inserter(layer.activations));
  const Values ahead = operator_weights(b);
  const Values behind = backward.operator_weights(b);
  Values inputs{sequence};
  for (size_t i = 0; i < ahead.size(); ++i) inputs.push_back(b.concat({ahead[i], behind[i]}, 0));
  inputs.push_back(lengths);
  const size_t count = state_count();
  for (size_t i = 0; i < count; ++i)
    inputs.push_back(states[i] != nullptr ? stack(b, {states[i], states[count + i]}, 0) : nullptr);
  const Values outputs = b.apply_all(layer, inputs);
  Run result{outputs[0]};
  for (const int64_t direction : {0, 1}) {
    for (size_t i = 0; i < count; ++i) result.states.push_back(slice_at(b, outputs[1 + i], 0, direction));
  }
  return result;
}

WeightNames cell_weights(const Item& config) {
  WeightNames names = kernel_and_bias(config);
  names.trainable.insert(names.trainable.begin() + 1, "recurrent_kernel");
  return names;
}

WeightNames layer_cell_weights(const Item& config) {
  WeightNames names = cell_weights(config);
  for (std::string& name : names.trainable) name.insert(0, "cell/");
  return names;
}

}  // namespace stretto::keras
