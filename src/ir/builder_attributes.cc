// The part of the Builder that turns values into attributes: reading sizes, and assuming what an example shows.
#include <algorithm>
#include <functional>
#include <unordered_map>

#include "base/error.h"
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/size_folding.h"

namespace stretto {
namespace {

// A list of sizes has one or two entries for each axis, or one for each part of a split.
constexpr int64_t kMaxSizesRead = 1 << 16;

/// Computes `target` from the values that it depends on. `leaf` gives the elements of a graph input or of a dynamic
/// node's output, and `settle` an operator's Dims.
Tensor compute(const Value* target, const std::function<Tensor(const Value*)>& leaf,
               const std::function<Op(const Op&)>& settle) {
  std::unordered_map<const Value*, Tensor> known{{nullptr, Tensor()}};
  for (std::vector<const Value*> pending{target}; !pending.empty();) {
    const Value* value = pending.back();
    const Node* node = value->producer();
    if (known.contains(value)) {
      pending.pop_back();
    } else if (node == nullptr || is_dynamic(node->op())) {
      known[value] = leaf(value);
    } else if (const auto missing = std::ranges::find_if(node->inputs(), [&](Value* x) { return !known.contains(x); });
               missing != node->inputs().end()) {
      pending.push_back(*missing);
    } else {
      std::vector<Tensor> inputs;
      for (const Value* input : node->inputs()) inputs.push_back(known[input]);
      std::vector<Tensor> outputs = evaluate(settle(node->op()), inputs);
      for (size_t i = 0; i < outputs.size(); ++i) known[node->output(i)] = std::move(outputs[i]);
    }
  }
  return known[target];
}

Specialization& example_for(const std::shared_ptr<Specialization>& specialization, std::string_view what) {
  if (!specialization || specialization->example.empty()) {
    throw NeedsExample(fmt::format("{} depends on the inputs", what));
  }
  return *specialization;
}

Error only_known_at_run_time(std::string_view what) {
  return unsupported("{} must follow from the model's inputs, but depends on a branch, a loop or a computed size",
                     what);
}

}  // namespace

std::optional<Tensor> constant_value(const Value* x) {
  if (x->dependence() != Dependence::kNothing) return std::nullopt;
  return compute(x, {}, [](const Op& op) { return op; });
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
  Specialization& given = example_for(specialization_, what);
  const auto leaf = [&](const Value* value) {
    const auto example = given.example.find(value->name());
    if (value->producer() != nullptr || example == given.example.end()) throw only_known_at_run_time(what);
    return given.assumptions.inputs[value->name()] = example->second.copy();
  };
  const auto settle = [&](const Op& op) {
    SymbolSet symbols;
    collect_symbols(op, symbols);
    for (const std::string& symbol : symbols) assume_constant(Dim::symbol(symbol), what);
    return stretto::bind(op, given.bindings);
  };
  // Assuming a formula's value, rather than each of its symbols', lets the graph serve more inputs.
  if (const std::optional<Shape> known = known_sizes(x)) {
    Ints values;
    for (const Dim& size : *known) values.push_back(assume_constant(size, what));
    return Tensor::of(x->dtype(), to_ints(x->shape()), values);
  }
  return compute(x, leaf, settle);
}

int64_t Builder::assume_constant(const Dim& size, std::string_view what) {
  if (size.is_constant()) return size.value();
  Specialization& given = example_for(specialization_, what);
  SymbolSet symbols;
  size.collect_symbols(symbols);
  for (const std::string& symbol : symbols) {
    if (!given.bindings.contains(symbol)) throw only_known_at_run_time(what);
  }
  return given.assumptions.sizes.emplace_back(Assumptions::Size{size, size.evaluate(given.bindings)}).value;
}

std::string Builder::new_symbol() {
  if (!specialization_) throw internal_error("only a builder that appends can make symbols");
  // The dot keeps these apart from any name that an importer would accept for an input's size.
  return fmt::format(".{}", specialization_->symbols_made++);
}

}  // namespace stretto
