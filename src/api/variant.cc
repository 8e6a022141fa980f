#include "api/variant.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"

namespace stretto {

engine_file::Fused fuse(Graph graph, const OptimizeOptions& passes, const LayerSet& expected) {
  LayerSet missing;
  for (const std::string& entry : expected.entries) {
    try {
      LayerSet{{entry}}.check_against(graph);
    } catch (const Error&) {
      missing.entries.push_back(entry);  // A kind such as "attention" may only come of a fusion.
    }
  }
  std::vector<std::string> warnings;
  check_interrupt();
  RewriteCounts rewrites = optimize(graph, passes, &warnings);
  check_interrupt();
  missing.check_against(graph);
  for (const auto& [rule, count] : rewrites) log(LogLevel::kDebug, "{} applied {}", rule, plural(count, "time"));
  return {std::move(graph), std::move(rewrites), std::move(warnings)};
}

Variant::Variant(Request asked, engine_file::Fused optimized, Assumptions assumed, const ProgramOptions& runtime)
    : request(std::move(asked)),
      backends(runtime.backends),
      graph(std::move(optimized.graph)),
      assumptions(std::move(assumed)),
      rewrites(std::move(optimized.rewrites)),
      warnings(std::move(optimized.warnings)),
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
