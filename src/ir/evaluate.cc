#include "ir/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "ir/builder.h"
#include "ir/decompose.h"
#include "ir/eval/operators.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

Tensor evaluate_decomposition(const Op& op, std::span<const Tensor> inputs) {
  Graph graph;
  Builder b(graph);
  Values operands;
  for (const Tensor& input : inputs) operands.push_back(input ? b.constant(input) : nullptr);
  std::optional<Tensor> result = constant_value(decompose(b, op, operands));
  if (!result) throw internal_error("the decomposition of {} is not a function of its inputs", name(op));
  return std::move(*result);
}

}  // namespace

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs) {
  if (const auto* constant = std::get_if<op::Constant>(&op)) return {constant->value};
  while (!inputs.empty() && !inputs.back()) inputs = inputs.first(inputs.size() - 1);

  std::vector<Type> types(inputs.size());
  std::vector<const Type*> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) operands[i] = &(types[i] = type_of(inputs[i]));
  }
  const std::vector<Type> results = infer_types(op, operands);
  if (std::holds_alternative<op::Reshape>(op)) return {inputs[0].reshaped(to_ints(results[0].shape))};

  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (const Type& type : results) outputs.emplace_back(type.dtype, to_ints(type.shape));
  evaluate_into(op, inputs, outputs);
  return outputs;
}

void evaluate_into(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.count() == 0; })) return;
  if (is_fused(op, inputs.size())) {
    eval::copy_bytes(evaluate_decomposition(op, inputs), outputs[0]);
    return;
  }
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { eval::run(kind, inputs, outputs); }) {
          eval::run(kind, inputs, outputs);
        } else {
          throw internal_error("{} cannot be evaluated by itself", name(op));
        }
      },
      op);
}

}  // namespace stretto
