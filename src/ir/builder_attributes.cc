// The part of the Builder that turns values into attributes: reading sizes, and assuming what an example shows.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/size_folding.h"

namespace stretto {
namespace {

// A list of sizes has one or two entries for each axis, or one for each part of a split.
constexpr int64_t kMaxSizesRead = 1 << 16;

/// The values computed so far. An absent input is there from the start.
class Known {
 public:
  bool contains(const Value* value) const { return tensors_.contains(value); }
  Tensor& operator[](const Value* value) { return tensors_[value]; }

  /// Adds the outputs of a node whose inputs are known. `op` is its operator, with no symbols left.
  void compute(const Node& node, const Op& op) {
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs()) inputs.push_back(tensors_.at(input));
    std::vector<Tensor> outputs = evaluate(op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) tensors_[node.output(i)] = std::move(outputs[i]);
  }

 private:
  std::unordered_map<const Value*, Tensor> tensors_{{nullptr, Tensor()}};
};

Specialization& example_for(const std::shared_ptr<Specialization>& specialization, std::string_view what) {
  if (!specialization || specialization->example.empty()) {
    throw NeedsExample(fmt::format("{} depends on the inputs", what));
  }
  return *specialization;
}

Error only_known_at_run_time(std::string_view what) {
  return unsupported("{} must follow from the model's inputs, but depends on a branch, a loop or a custom operator",
                     what);
}

/// Runs on the example as much of the graph as gives `target`, which may be null, and binds `symbols`. Every input and
/// input size that this reads is assumed from then on.
std::pair<Tensor, Bindings> replay(Builder& b, const Value* target, SymbolSet symbols, std::string_view what) {
  Specialization& given = example_for(b.specialization(), what);
  std::unordered_set<const Value*> needed{target};
  std::list<const Node*> steps;
  for (auto node = b.graph().nodes().rbegin(); node != b.graph().nodes().rend(); ++node) {
    bool is_needed = std::ranges::any_of(node->outputs(), [&](const Value* output) { return needed.contains(output); });
    for (const std::string& symbol : defined_symbols(node->op())) is_needed |= symbols.erase(symbol) > 0;
    if (!is_needed) continue;
    if (is_dynamic(node->op()) && node->as<op::ReadSizes>() == nullptr) throw only_known_at_run_time(what);
    needed.insert(node->inputs().begin(), node->inputs().end());
    collect_symbols(node->op(), symbols);
    steps.push_front(&*node);
  }

  Known known;
  Bindings bindings;
  for (const std::string& symbol : symbols) {
    if (!given.bindings.contains(symbol)) throw only_known_at_run_time(what);
    bindings[symbol] = b.assume_constant(Dim::symbol(symbol), what);
  }
  for (const Value* input : b.graph().inputs()) {
    if (!needed.contains(input)) continue;
    const auto example = given.example.find(input->name());
    if (example == given.example.end()) throw only_known_at_run_time(what);
    known[input] = given.assumptions.inputs[input->name()] = example->second.copy();
  }
  for (const Node* node : steps) {
    if (const auto* read = node->as<op::ReadSizes>()) {
      const Ints values = known[node->input(0)].to_vector<int64_t>();
      for (size_t i = 0; i < values.size(); ++i) bindings[read->symbols.at(i)] = values[i];
    } else {
      known.compute(*node, stretto::bind(node->op(), bindings));
    }
  }
  return {known[target], std::move(bindings)};
}

}  // namespace

std::optional<Tensor> constant_value(const Value* x) {
  if (x->dependence() != Dependence::kNothing) return std::nullopt;
  Known known;
  for (std::vector<const Value*> pending{x}; !pending.empty();) {
    const Node& node = *pending.back()->producer();
    const auto missing =
        std::ranges::find_if(node.inputs(), [&](const Value* input) { return !known.contains(input); });
    if (missing != node.inputs().end()) {
      pending.push_back(*missing);
    } else {
      known.compute(node, node.op());
      pending.pop_back();
    }
  }
  return known[x];
}

Shape Builder::read_sizes(Value* x, bool natural) {
  if (is_float(x->dtype())) throw invalid("sizes must be integers, not {}", name(x->dtype()));
  if (std::optional<Shape> known = known_sizes(x)) return std::move(*known);
  const int64_t count = assume_constant(product(x->shape()), "the number of sizes");
  if (count > kMaxSizesRead) throw over_limit("a list of {} sizes is longer than the {} allowed", count, kMaxSizesRead);
  if (const std::optional<Tensor> tensor = constant_value(x)) return to_shape(tensor->to_vector<int64_t>());

  op::ReadSizes read;
  Shape values;
  for (int64_t i = 0; i < count; ++i) {
    const std::string& symbol = read.symbols.emplace_back(new_symbol());
    values.push_back(natural ? Dim::symbol(symbol) : Dim::integer(symbol));
  }
  read.natural = natural;
  if (count > 0) apply_all(std::move(read), {reshape(x, {count})});
  const PartialSizes known = partly_known_sizes(x);
  for (size_t i = 0; i < known.size(); ++i) values[i] = known[i].value_or(values[i]);
  return values;
}

Tensor Builder::assume_constant(Value* x, std::string_view what) {
  if (std::optional<Tensor> tensor = constant_value(x)) return std::move(*tensor);
  if (is_static(x->shape()) && product(x->shape()) == 0) return {x->dtype(), to_ints(x->shape())};
  // Assuming a formula's value, rather than each of its symbols', lets the graph serve more inputs.
  if (const std::optional<Shape> known = known_sizes(x)) {
    Ints values;
    for (const Dim& size : *known) values.push_back(assume_constant(size, what));
    return Tensor::of(x->dtype(), to_ints(x->shape()), values);
  }
  return replay(*this, x, {}, what).first;
}

int64_t Builder::assume_constant(const Dim& size, std::string_view what) {
  if (size.is_constant()) return size.value();
  Specialization& given = example_for(specialization_, what);
  SymbolSet symbols;
  size.collect_symbols(symbols);
  // Assumptions are checked before a run, so they can only speak of the inputs' own symbols.
  const auto is_bound = [&](const std::string& symbol) { return given.bindings.contains(symbol); };
  if (!std::ranges::all_of(symbols, is_bound)) return size.evaluate(replay(*this, nullptr, symbols, what).second);
  return given.assumptions.sizes.emplace_back(Assumptions::Size{size, size.evaluate(given.bindings)}).value;
}

std::string Builder::new_symbol() {
  if (!specialization_) throw internal_error("only a builder that appends can make symbols");
  // The dot keeps these apart from any name that an importer would accept for an input's size.
  return fmt::format(".{}", specialization_->symbols_made++);
}

}  // namespace stretto
