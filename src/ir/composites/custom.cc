#include "ir/composites/custom.h"

#include "base/error.h"

namespace stretto {
namespace {

/// Sizes at which to try the shape rule. A symbol that only a run can bind is taken to be 1.
Ints trial_sizes(const Builder& b, const Shape& shape) {
  SymbolSet symbols;
  for (const Dim& size : shape) size.collect_symbols(symbols);
  if (symbols.empty()) return to_ints(shape);
  const Specialization& given = *b.specialization();
  if (given.example.empty()) throw NeedsExample("the ranks of a custom operator's outputs depend on the inputs");
  Bindings bindings = given.bindings;
  for (const std::string& symbol : symbols) bindings.emplace(symbol, 1);
  Ints sizes = evaluate(shape, bindings);
  for (int64_t& size : sizes) size = std::max<int64_t>(size, 0);
  return sizes;
}

}  // namespace

Values call_custom(Builder& b, std::shared_ptr<const CustomOperator> kernel, Values inputs) {
  std::vector<Tensor> trial;
  bool is_fixed = true;
  for (const Value* x : inputs) {
    trial.push_back(x != nullptr ? Tensor::borrow(x->dtype(), trial_sizes(b, x->shape()), nullptr) : Tensor());
    is_fixed = is_fixed && (x == nullptr || is_static(x->shape()));
  }
  op::Results results{kernel->infer(trial)};
  for (Type& type : results.types) {
    for (Dim& size : type.shape) {
      if (!is_fixed) size = Dim::symbol(results.symbols.emplace_back(b.new_symbol()));
    }
  }
  return b.apply_all(op::Custom{std::move(kernel), std::move(results)}, std::move(inputs));
}

}  // namespace stretto
