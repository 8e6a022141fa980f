#include "ir/composites/custom.h"

#include <algorithm>

#include "base/error.h"

namespace stretto {
namespace {

SymbolSet symbols_of(const Values& inputs) {
  SymbolSet symbols;
  for (const Value* x : inputs) {
    if (x == nullptr) continue;
    for (const Dim& size : x->shape()) size.collect_symbols(symbols);
  }
  return symbols;
}

/// A symbol that only a run can bind is taken to be 1.
std::vector<Type> try_shape_rule(const CustomOperator& kernel, const Values& inputs, Bindings bindings) {
  for (const std::string& symbol : symbols_of(inputs)) bindings.emplace(symbol, 1);
  std::vector<Tensor> trial(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    Ints sizes = evaluate(inputs[i]->shape(), bindings);
    for (int64_t& size : sizes) size = std::max<int64_t>(size, 0);
    trial[i] = Tensor::borrow(inputs[i]->dtype(), std::move(sizes), nullptr);
  }
  return kernel.infer(trial);
}

/// The example's sizes, and those that the custom operators so far would give for them.
Bindings trial_bindings(Builder& b, const SymbolSet& needed) {
  const Specialization& given = *b.specialization();
  if (needed.empty()) return {};
  if (given.example.empty()) throw NeedsExample("the ranks of a custom operator's outputs depend on the inputs");
  Bindings bindings = given.bindings;
  for (const Node& node : b.graph().nodes()) {
    const auto* custom = node.as<op::Custom>();
    if (custom == nullptr) continue;
    if (std::ranges::all_of(needed, [&](const std::string& symbol) { return bindings.contains(symbol); })) break;
    const std::vector<Type> types = try_shape_rule(*custom->kernel, node.inputs(), bindings);
    for (size_t i = 0; i < std::min(types.size(), node.outputs().size()); ++i) {
      for (int64_t axis = 0; axis < std::min(types[i].rank(), node.output(i)->rank()); ++axis) {
        const std::string* symbol = node.output(i)->size(axis).symbol_name();
        const Dim& size = types[i].shape[axis];
        if (symbol != nullptr && size.is_constant()) bindings.emplace(*symbol, size.value());
      }
    }
  }
  return bindings;
}

}  // namespace

Values call_custom(Builder& b, std::shared_ptr<const CustomOperator> kernel, Values inputs) {
  const SymbolSet free = symbols_of(inputs);
  op::Results results{try_shape_rule(*kernel, inputs, trial_bindings(b, free))};
  for (Type& type : results.types) {
    for (Dim& size : type.shape) {
      if (!free.empty() || !size.is_constant()) size = Dim::symbol(results.symbols.emplace_back(b.new_symbol()));
    }
  }
  return b.apply_all(op::Custom{std::move(kernel), std::move(results)}, std::move(inputs));
}

}  // namespace stretto
