// Gathers what an engine file holds. The graphs are imported again, since a variant keeps only what it runs.
#include <algorithm>

#include "api/engine.h"
#include "api/inputs.h"
#include "api/quantization/ranges_file.h"
#include "base/log.h"

namespace stretto {
namespace {

/// What the model left open is settled where all the builds agree on it.
std::vector<Port> settled(std::vector<Port> ports, const std::vector<engine_file::Build>& builds) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Type& first = builds.front().graph.inputs()[i]->type();
    bool same_dtype = true;
    bool same_shape = true;
    for (const engine_file::Build& build : builds) {
      same_dtype &= build.graph.inputs()[i]->dtype() == first.dtype;
      same_shape &= build.graph.inputs()[i]->shape() == first.shape;
    }
    if (same_dtype) ports[i] = {ports[i].name, first.dtype, ports[i].shape};
    if (same_shape && !ports[i].shape) ports[i].shape = first.shape;
  }
  return ports;
}

OptimizeOptions without_dumps(OptimizeOptions passes) {
  passes.dump_directory.clear();
  return passes;
}

/// Weights are packed for the first plan that needs them. Where there has been none, free sizes are tried as 1.
std::vector<PackedWeights> packed_weights(const Variant& variant) {
  const Backend& backend = *variant.backends.front();
  if (backend.name() == "cpu" && backend.weight_bytes() == 0) {
    try {
      std::vector<Tensor> zeros;
      for (const Value* input : variant.graph.inputs()) {
        Ints shape;
        for (const Dim& size : input->shape()) shape.push_back(size.is_constant() ? size.value() : 1);
        zeros.push_back(Tensor::zeros(input->dtype(), shape));
      }
      variant.program.prepare(addresses_of(zeros));
    } catch (const Error& error) {
      log(LogLevel::kInfo, "the engine file lacks packed weights, which a run before saving adds: {}", error.what());
    }
  }
  return backend.packed_weights();
}

}  // namespace

Error Engine::lacks_graph(std::string_view action) const {
  return invalid_argument("the model's graph depends on its inputs{}; give their shapes, or run it once before {}",
                          reason_for_waiting_.empty() ? "" : fmt::format(" ({})", reason_for_waiting_), action);
}

std::vector<Tensor> Engine::example_for(const Request& request, const Assumptions& assumed) const {
  std::vector<Tensor> example;
  for (size_t i = 0; i < request.example_shapes.size(); ++i) {
    const auto value = assumed.inputs.find(arguments_[i].name);
    example.push_back(value != assumed.inputs.end() ? value->second
                                                    : Tensor::zeros(request.types[i].dtype, request.example_shapes[i]));
  }
  return example;
}

engine_file::Build Engine::build_to_save(const Request& request, const Assumptions& assumed) const {
  const std::vector<Tensor> example = example_for(request, assumed);
  const OptimizeOptions passes = without_dumps(options_.optimize);
  const std::shared_ptr<Specialization> specialization = specialize(request.types, example);
  Graph portable = imported_graph(request.types, specialization);
  quantize_portably(portable, passes);
  return {std::move(portable), std::move(specialization->assumptions),
          fuse(imported_graph(request.types, specialize(request.types, example)), passes)};
}

void Engine::save(const std::string& path) const {
  const LoadScope scope(allowance_);
  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<const Variant>> variants(special_.rbegin(), special_.rend());
  lock.unlock();
  if (general_) variants.insert(variants.begin(), general_);
  if (variants.empty()) throw lacks_graph("saving");

  engine_file::Contents contents{.outputs = model_->outputs(), .variables = variables_, .metadata = metadata()};
  contents.settings = {options_.backend.precision, options_.optimize.keep_f32.entries,
                       saved() != nullptr ? saved()->settings().ranges : ""};
  if (const auto& recipe = options_.optimize.quantization.recipe) contents.settings.ranges = to_text(*recipe);
  contents.fused_for = fusion_key(options_);
  for (const auto& variant : variants) {
    contents.builds.push_back(build_to_save(variant->request, variant->assumptions));
    std::ranges::move(packed_weights(*variant), std::back_inserter(contents.packed));
  }

  // Exporters give one name to sizes that may differ, and the file cannot ask the importer when a run shows that.
  const std::vector<Type> named = variants.front()->request.types;
  if (const std::vector<Type> separate = without_shared_names(arguments_, named); general_ && separate != named) {
    try {
      const auto specialization = std::make_shared<Specialization>();
      Graph portable = imported_graph(separate, specialization);
      quantize_portably(portable, without_dumps(options_.optimize));
      contents.builds.push_back({std::move(portable), std::move(specialization->assumptions)});
    } catch (const std::runtime_error& error) {
      log(LogLevel::kInfo, "the engine file will need sizes of one name to be equal: {}", error.what());
    }
  }
  contents.inputs = settled(inputs(), contents.builds);
  engine_file::write(contents, path);
}

}  // namespace stretto
