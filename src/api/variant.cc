#include "api/variant.h"

#include <algorithm>

namespace stretto {

Variant::Variant(Graph imported, Assumptions assumed, const OptimizeOptions& passes, const ProgramOptions& runtime)
    : backends(runtime.backends),
      graph(std::move(imported)),
      assumptions(std::move(assumed)),
      rewrites(optimize(graph, passes)),
      program(graph, runtime) {}

std::optional<Bindings> Variant::accept(std::span<const Tensor* const> arguments, CallersStream stream) const {
  Bindings bindings;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value& input = *graph.inputs()[i];
    const Tensor& given = *arguments[i];
    if (given.dtype() != input.dtype() || !match_shape(input.shape(), given.shape(), bindings)) return std::nullopt;
    const auto assumed = assumptions.inputs.find(input.name());
    if (assumed == assumptions.inputs.end()) continue;
    if (assumed->second != (given.is_on_device() ? to_host(given, *backends.front()->device(), stream) : given)) {
      return std::nullopt;
    }
  }
  const auto holds = [&](const Assumptions::Size& size) { return size.formula.evaluate(bindings) == size.value; };
  if (!std::ranges::all_of(assumptions.sizes, holds)) return std::nullopt;
  return bindings;
}

Port Variant::describe_output(size_t index, Port declared) const {
  // The graph knows every type, and the file has the better names for free sizes.
  Type type = graph.outputs()[index]->type();
  const std::optional<Shape>& named = declared.shape;
  for (size_t axis = 0; named && named->size() == type.shape.size() && axis < named->size(); ++axis) {
    Dim& size = type.shape[axis];
    const bool plain = size.is_constant() || (size.symbol_name() != nullptr && !size.symbol_name()->starts_with('.'));
    if (!plain && !(*named)[axis].is_constant()) size = (*named)[axis];
  }
  return {std::move(declared.name), type.dtype, std::move(type.shape)};
}

}  // namespace stretto
