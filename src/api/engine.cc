#include "api/engine.h"

#include <algorithm>

#include "api/inputs.h"
#include "base/error.h"
#include "base/system.h"

namespace stretto {
namespace {

// Far more than any machine that Stretto targets has cores.
constexpr int kMaxThreads = 1024;
// Each variant has its own packed weights and plans.
constexpr size_t kMaxVariants = 16;

/// Checks the options that a build would only meet later, and returns the number of threads.
int check_options(const EngineOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw invalid_argument("threads must be from 0 to {}, not {}", kMaxThreads, options.threads);
  }
  if (options.plan_cache_capacity == 0) throw invalid_argument("the plan cache's capacity must be at least 1");
  make_backends(options.backend);
  return options.threads > 0 ? options.threads : available_cores();
}

/// The graph knows every output's type, and the file has the better names for free sizes.
std::vector<Port> describe_outputs(std::vector<Port> declared, const Graph& graph) {
  for (size_t i = 0; i < declared.size(); ++i) {
    Type type = graph.outputs()[i]->type();
    const std::optional<Shape>& named = declared[i].shape;
    for (size_t axis = 0; named && named->size() == type.shape.size() && axis < named->size(); ++axis) {
      Dim& size = type.shape[axis];
      const bool plain = size.is_constant() || (size.symbol_name() != nullptr && !size.symbol_name()->starts_with('.'));
      if (!plain && !(*named)[axis].is_constant()) size = (*named)[axis];
    }
    declared[i].dtype = type.dtype;
    declared[i].shape = std::move(type.shape);
  }
  return declared;
}

}  // namespace

Variant::Variant(Graph imported, Assumptions assumed, const OptimizeOptions& passes, const ProgramOptions& runtime)
    : graph(std::move(imported)),
      assumptions(std::move(assumed)),
      rewrites(optimize(graph, passes)),
      program(graph, runtime) {}

bool Variant::accepts(std::span<const Tensor* const> inputs) const {
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = *graph.inputs()[i];
    const auto assumed = assumptions.inputs.find(input.name());
    if (assumed != assumptions.inputs.end() && assumed->second != *inputs[i]) return false;
    if (!match_shape(input.shape(), inputs[i]->shape(), bindings)) return false;
  }
  return std::ranges::all_of(assumptions.sizes,
                             [&](const auto& size) { return size.formula.evaluate(bindings) == size.value; });
}

Engine::Engine(const Blob& content, const std::string& path, EngineOptions options)
    : options_(std::move(options)),
      threads_(check_options(options_)),
      model_(open_model(content, path, options_.import)),
      outputs_(model_->outputs()) {
  const std::optional<std::vector<Type>> types = declared_types(inputs());
  if (!types) return;
  try {
    general_ = build_general(*types);
    outputs_ = describe_outputs(std::move(outputs_), general_->graph);
  } catch (const NeedsExample&) {  // NOLINT(bugprone-empty-catch): the first run will be the example.
  }
}

std::shared_ptr<const Variant> Engine::variant() const {
  const std::lock_guard lock(mutex_);
  return general_ || special_.empty() ? general_ : special_.back();
}

std::shared_ptr<const Variant> Engine::build(const std::vector<Type>& types,
                                             std::span<const Tensor* const> example) const {
  const auto specialization = std::make_shared<Specialization>();
  for (size_t i = 0; i < example.size(); ++i) {
    specialization->example.emplace(inputs()[i].name, *example[i]);
    match_shape(types[i].shape, example[i]->shape(), specialization->bindings);
  }
  Graph graph = model_->build(types, specialization);
  const ProgramOptions runtime{make_backends(options_.backend), threads_, options_.plan_cache_capacity};
  return std::make_shared<Variant>(std::move(graph), std::move(specialization->assumptions), options_.optimize,
                                   runtime);
}

std::shared_ptr<const Variant> Engine::build_general(const std::vector<Type>& declared) const {
  try {
    return build(declared, {});
  } catch (const Error& error) {
    // The contradiction may come from one name on sizes that always differ.
    const std::vector<Type> separate = without_shared_names(inputs(), declared);
    if (error.kind() != ErrorKind::kInvalidModel || separate == declared) throw;
    return build(separate, {});
  }
}

std::shared_ptr<const Variant> Engine::variant_for(std::span<const Tensor* const> inputs) {
  if (general_ && general_->accepts(inputs)) return general_;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(special_, [&](const auto& variant) { return variant->accepts(inputs); });
  if (found != special_.end()) {
    std::rotate(found, found + 1, special_.end());
  } else {
    try {
      special_.push_back(build(types_for(this->inputs(), inputs), inputs));
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::kInvalidModel ? bad_input("{}", error.what()) : error;
    }
    if (special_.size() > kMaxVariants) special_.erase(special_.begin());
  }
  return special_.back();
}

std::shared_ptr<const Variant> Engine::run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs,
                                           Profile* profile) {
  check_inputs(this->inputs(), inputs);
  try {
    std::shared_ptr<const Variant> variant = variant_for(inputs);
    const ContextPool::Lease context = contexts_.borrow();
    const FastFloatScope fast_floats;
    Team team(threads_);
    variant->program.run(inputs, outputs, {*context, team, profile});
    return variant;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    throw error.within(describe_size_conflict(this->inputs(), inputs));
  }
}

}  // namespace stretto
