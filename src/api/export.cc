// Gathers what an ONNX file holds. The graph is imported again, since a variant keeps only what it runs.
#include "formats/onnx/export/export.h"

#include <algorithm>
#include <array>

#include "api/engine.h"
#include "api/inputs.h"
#include "base/log.h"
#include "base/text.h"

namespace stretto {
namespace {

/// Without the entries that describe the file from which the model came.
Metadata lasting(Metadata metadata) {
  constexpr std::array kOfTheFile{"format", "producer", "opset"};
  std::erase_if(metadata, [&](const auto& entry) { return std::ranges::count(kOfTheFile, entry.first) > 0; });
  return metadata;
}

}  // namespace

void Engine::export_onnx(const std::string& path) const {
  if (!variables_.empty()) {
    std::vector<std::string> names;
    for (const Variable& variable : variables_) names.push_back(variable.port.name);
    throw unsupported("ONNX cannot keep state between runs, and the model has {}: {}",
                      plural(std::ssize(names), "variable"), quote_all(names));
  }
  const std::shared_ptr<const Variant> source = variant();
  if (!source) throw lacks_graph("exporting");
  const LoadScope scope(allowance_);

  onnx::Description description{.metadata = lasting(metadata()), .stretto_version = STRETTO_VERSION};
  const std::vector<Type>& named = source->request.types;
  for (size_t i = 0; i < named.size(); ++i) {
    description.inputs.push_back({inputs()[i].name, named[i].dtype, named[i].shape});
  }
  for (size_t i = 0; i < output_count(); ++i) {
    description.outputs.push_back(source->describe_output(i, model_->outputs()[i]));
  }

  const auto build_for = [&](const std::vector<Type>& types) {
    const auto specialization = specialize(types, example_for(source->request, source->assumptions));
    Graph graph = imported_graph(types, specialization);
    optimize_portably(graph, options_.optimize);
    description.assumptions = std::move(specialization->assumptions);
    return graph;
  };
  // Exporters give one name to sizes that may differ, and runtimes mostly let that pass.
  std::optional<Graph> graph;
  if (const std::vector<Type> separate = without_shared_names(arguments_, named); separate != named) {
    try {
      graph = build_for(separate);
    } catch (const std::runtime_error& error) {
      log(LogLevel::kInfo, "the exported model will need sizes of one name to be equal: {}", error.what());
    }
  }
  if (!graph) graph = build_for(named);
  // A size may have been constant only for as long as two inputs shared theirs, and a runtime would believe it.
  for (size_t i = 0; i < output_count(); ++i) {
    const Shape& built = graph->outputs()[i]->shape();
    std::optional<Shape>& declared = description.outputs[i].shape;
    for (size_t axis = 0; declared && axis < std::min(built.size(), declared->size()); ++axis) {
      if ((*declared)[axis].is_constant()) (*declared)[axis] = built[axis];
    }
  }
  onnx::export_model(*graph, description, path);
}

}  // namespace stretto
