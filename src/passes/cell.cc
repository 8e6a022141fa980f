// Patterns find the gates. What each gate is applied to is then read as a linear function, by collecting the columns
// of the weights that reach it.
#include "passes/cell.h"

#include <algorithm>
#include <map>

#include "passes/pattern.h"

namespace stretto::passes {
namespace {

// More products, slices and sums than any framework puts in front of one gate.
constexpr int kMaxTerms = 32;
// One gate's weights would take 16 GiB. A state's declared size must not decide an allocation by itself.
constexpr int64_t kMaxHidden = 1 << 16;

using Floats = std::vector<float>;

/// bias + the sum of source * weights', for sources [B, n] and weights [H, n].
class Linear {
 public:
  static std::optional<Linear> of(const Value* sum, int64_t hidden) {
    if (sum->rank() == 0 || sum->size(-1) != hidden) return std::nullopt;
    Linear linear(hidden);
    return linear.add(sum, 0) ? std::optional(std::move(linear)) : std::nullopt;
  }

  const std::map<Value*, Floats>& weights() const { return weights_; }
  const Floats& bias() const { return bias_; }

 private:
  explicit Linear(int64_t hidden) : hidden_(hidden), bias_(hidden) {}

  /// Adds H columns of the value, from `first` on.
  bool add(const Value* value, int64_t first) {
    if (++terms_ > kMaxTerms) return false;
    if (value->constant() != nullptr) return add_constant(*value->constant(), first);
    const Node* node = value->producer();
    if (node == nullptr || value->rank() != 2 || !provably_at_most(first + hidden_, value->size(1))) return false;
    if (const auto* binary = node->as<op::Binary>()) {
      return binary->fn == op::BinaryFn::kAdd && add(node->input(0), first) && add(node->input(1), first);
    }
    if (const auto* slice = node->as<op::Slice>()) {
      return slice->steps == Ints{1, 1} && slice->starts[0] == 0 && slice->sizes[0] == node->input(0)->size(0) &&
             slice->starts[1].is_constant() && add(node->input(0), first + slice->starts[1].value());
    }
    return is<op::MatMul>(*node) && add_product(*node, first);
  }

  bool add_constant(const Tensor& tensor, int64_t first) {
    const bool is_row =
        tensor.rank() > 0 && tensor.count() == tensor.shape().back() && first + hidden_ <= tensor.count();
    if (tensor.count() != 1 && !is_row) return false;
    const Floats values = tensor.to_vector<float>();
    for (int64_t j = 0; j < hidden_; ++j) bias_[j] += values[values.size() == 1 ? 0 : first + j];
    return true;
  }

  /// The left operand is one source, or several side by side.
  bool add_product(const Node& node, int64_t first) {
    const op::MatMul& matmul = *node.as<op::MatMul>();
    const Tensor* matrix = node.input(kWeights)->constant();
    if (matrix == nullptr || node.inputs().size() != 2 || matmul.activation != op::Unary()) return false;
    Value* left = node.input(kData);
    const auto* concat = made_by<op::Concat>(left);
    const Floats values = matrix->to_vector<float>();
    const int64_t row_step = matmul.transpose_b ? 1 : matrix->shape()[1];
    const int64_t column_step = matmul.transpose_b ? matrix->shape()[1] : 1;
    int64_t row = 0;
    for (Value* source : concat != nullptr && concat->axis == 1 ? left->producer()->inputs() : Values{left}) {
      if (!source->size(1).is_constant()) return false;
      const int64_t size = source->size(1).value();
      // The shape rule cannot tell, if a later source has a free size.
      if (size > matrix->shape()[matmul.transpose_b ? 1 : 0] - row) return false;
      Floats& own = weights_.try_emplace(source, hidden_ * size).first->second;
      for (int64_t j = 0; j < hidden_; ++j) {
        for (int64_t i = 0; i < size; ++i)
          own[(j * size) + i] += values[((row + i) * row_step) + ((first + j) * column_step)];
      }
      row += size;
    }
    return true;
  }

  int64_t hidden_;
  int terms_ = 0;
  std::map<Value*, Floats> weights_;
  Floats bias_;
};

/// A function of a sum. Without a function, the gate is the sum itself.
struct Gate {
  Capture result;
  Capture sum;

  Pattern pattern() const { return result.is(node<op::Unary>({sum}) | sum); }
  op::Unary function(const Match& m) const { return m[result] == m[sum] ? op::Unary() : m.op<op::Unary>(result); }
};

/// Gathers the weights of a cell, gate by gate in the operator's order.
class Assembler {
 public:
  explicit Assembler(Value* state) : state_(state), hidden_(state->size(1).value()) {}

  /// The gate reads the input and `seen`, which is the state or what the reset gate leaves of it.
  bool add(const Value* sum, Value* seen) {
    const std::optional<Linear> linear = Linear::of(sum, hidden_);
    if (!linear || linear->weights().size() != 2 || !linear->weights().contains(seen)) return false;
    append(state_weights_, linear->weights().at(seen));
    append(state_bias_, Floats(hidden_));
    return add_input(*linear, seen);
  }

  /// The gate has a sum for the input, and another for the state.
  bool add_apart(const Value* input_sum, const Value* state_sum) {
    const std::optional<Linear> of_input = Linear::of(input_sum, hidden_);
    const std::optional<Linear> of_state = Linear::of(state_sum, hidden_);
    if (!of_input || !of_state || of_input->weights().size() != 1 || of_state->weights().size() != 1 ||
        !of_state->weights().contains(state_)) {
      return false;
    }
    append(state_weights_, of_state->weights().at(state_));
    append(state_bias_, of_state->bias());
    return add_input(*of_input, nullptr);
  }

  Cell finish(op::Recurrent layer) && {
    const int64_t rows = std::ssize(input_bias_);
    append(input_bias_, state_bias_);
    return {.layer = std::move(layer),
            .x = x_,
            .input_weights = Tensor::of(DType::kF32, {1, rows, x_->size(1).value()}, input_weights_),
            .state_weights = Tensor::of(DType::kF32, {1, rows, hidden_}, state_weights_),
            .bias = Tensor::of(DType::kF32, {1, 2, rows}, input_bias_)};
  }

 private:
  static void append(Floats& all, const Floats& more) { all.insert(all.end(), more.begin(), more.end()); }

  /// The one source that is not `other` must be the same for all gates.
  bool add_input(const Linear& linear, const Value* other) {
    const auto& [source, weights] =
        *std::ranges::find_if(linear.weights(), [&](const auto& term) { return term.first != other; });
    if (x_ != nullptr && source != x_) return false;
    x_ = source;
    append(input_weights_, weights);
    append(input_bias_, linear.bias());
    return true;
  }

  Value* state_;
  int64_t hidden_;
  Value* x_ = nullptr;
  Floats input_weights_;
  Floats state_weights_;
  Floats input_bias_;
  Floats state_bias_;
};

Pattern exactly(const Value* wanted) {
  return where([wanted](const Value* x) { return x == wanted; });
}

/// The first fit of the formula of which `read` makes a cell.
std::optional<Cell> find_cell(const Pattern& formula, Value* next,
                              const std::function<std::optional<Cell>(const Match&)>& read) {
  std::optional<Cell> cell;
  match(shared(formula), next, [&](const Match& m) { return (cell = read(m)).has_value(); });
  return cell;
}

// output * squash(forget * memory + input * candidate)
std::optional<Cell> recognize_lstm(Value* state, Value* next) {
  const Gate input;
  const Gate output;
  const Gate forget;
  const Gate candidate;
  const Capture memory;
  const Capture next_memory;
  const Capture squashed;
  const Pattern is_state = where([](const Value* x) { return x->producer() == nullptr; });
  const Pattern update = next_memory.is(forget.pattern() * memory.is(is_state) + input.pattern() * candidate.pattern());
  return find_cell(output.pattern() * squashed.is(node<op::Unary>({update}) | update), next,
                   [&](const Match& m) -> std::optional<Cell> {
                     const op::Unary gating = input.function(m);
                     if (output.function(m) != gating || forget.function(m) != gating) return std::nullopt;
                     Assembler parts(state);
                     for (const Gate* gate : {&input, &output, &forget, &candidate}) {
                       if (!parts.add(m[gate->sum], state)) return std::nullopt;
                     }
                     const op::Unary squash = m[squashed] == m[next_memory] ? op::Unary() : m.op<op::Unary>(squashed);
                     Cell cell = std::move(parts).finish(
                         {.cell = op::Cell::kLstm, .activations = {gating, candidate.function(m), squash}});
                     cell.memory = m[memory];
                     cell.next_memory = m[next_memory];
                     return cell;
                   });
}

/// Finds the reset gate in the candidate's sum, where it scales either the state or the state's product.
std::optional<Cell> finish_gru(Value* state, Value* update_sum, Value* candidate_sum,
                               const std::vector<op::Unary>& functions) {
  const Gate reset;
  const Capture input_sum;
  const Capture state_sum;
  const auto read = [&](const Match& m) -> std::optional<Cell> {
    Assembler parts(state);
    const bool after = m[state_sum] != nullptr;
    if (reset.function(m) != functions[0] || !parts.add(update_sum, state) || !parts.add(m[reset.sum], state) ||
        !(after ? parts.add_apart(m[input_sum], m[state_sum]) : parts.add(candidate_sum, m.root()))) {
      return std::nullopt;
    }
    return std::move(parts).finish({.cell = op::Cell::kGru, .activations = functions, .reset_after = after});
  };
  const std::optional<Linear> linear = Linear::of(candidate_sum, state->size(1).value());
  if (!linear) return find_cell(input_sum + reset.pattern() * state_sum, candidate_sum, read);
  for (const auto& [source, weights] : linear->weights()) {
    if (std::optional<Cell> cell = find_cell(reset.pattern() * exactly(state), source, read)) return cell;
  }
  return std::nullopt;
}

// update * state + (1 - update) * candidate
std::optional<Cell> recognize_gru(Value* state, Value* next) {
  const Gate update;
  const Gate candidate;
  const Pattern formula = (update.pattern() * exactly(state) + (1 - update.result) * candidate.pattern()) |
                          (candidate.pattern() + update.pattern() * (exactly(state) - candidate.result));
  return find_cell(formula, next, [&](const Match& m) {
    return finish_gru(state, m[update.sum], m[candidate.sum], {update.function(m), candidate.function(m)});
  });
}

std::optional<Cell> recognize_rnn(Value* state, Value* next) {
  const Gate gate;
  return find_cell(gate.pattern(), next, [&](const Match& m) -> std::optional<Cell> {
    Assembler parts(state);
    if (!parts.add(m[gate.sum], state)) return std::nullopt;
    return std::move(parts).finish({.cell = op::Cell::kRnn, .activations = {gate.function(m)}});
  });
}

}  // namespace

std::optional<Cell> recognize_cell(Value* state, Value* next) {
  if (state->dtype() != DType::kF32 || state->rank() != 2 || !state->size(1).is_constant() || state->size(1) == 0 ||
      state->size(1).value() > kMaxHidden || next->type() != state->type()) {
    return std::nullopt;
  }
  for (const auto recognize : {recognize_lstm, recognize_gru, recognize_rnn}) {
    if (std::optional<Cell> cell = recognize(state, next)) return cell;
  }
  return std::nullopt;
}

}  // namespace stretto::passes
