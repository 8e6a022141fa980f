#include "api/engine.h"

#include <algorithm>

#include "api/inputs.h"
#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"

namespace stretto {
namespace {

// Far more than any machine that Stretto targets has cores.
constexpr int kMaxThreads = 1024;
// Each variant has its own packed weights and plans.
constexpr size_t kMaxVariants = 16;

/// Checks the options that a build would only meet later, and fills in those that follow from others.
EngineOptions completed(EngineOptions options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw invalid_argument("threads must be from 0 to {}, not {}", kMaxThreads, options.threads);
  }
  if (options.plan_cache_capacity == 0) throw invalid_argument("the plan cache's capacity must be at least 1");
  options.optimize.precision = graph_precision(options.backend);
  options.optimize.quantization.required = options.precision_given && options.backend.precision == "int8";
  return options;
}

/// An engine file supplies what the caller has left open.
EngineOptions with_settings(EngineOptions options, const engine_file::Settings& settings) {
  if (!options.precision_given) options.backend.precision = settings.precision;
  if (options.backend.keep_f32.entries.empty()) {
    options.backend.keep_f32 = options.optimize.keep_f32 = {settings.keep_f32};
  }
  return completed(std::move(options));
}

std::vector<Variable> aligned(std::vector<Variable> variables) {
  for (Variable& variable : variables) variable.initial = variable.initial.aligned();
  return variables;
}

}  // namespace

std::string fusion_key(const EngineOptions& options) {
  const OptimizeOptions& passes = options.optimize;
  return fmt::format("Stretto {} on {} in {}, keeping [{}], without [{}]", STRETTO_VERSION, options.backend.name,
                     options.backend.precision, quote_all(passes.keep_f32.entries), quote_all(passes.disabled_rules));
}

Engine::Engine(const Blob& content, const std::string& path, EngineOptions options)
    : Engine(std::move(options), [&](const ImportOptions& import) { return open_model(content, path, import); }) {}

Engine::Engine(const Engine& source, EngineOptions options) : Engine(source.model_, std::move(options)) {}

Engine::Engine(const std::shared_ptr<const Model>& model, EngineOptions options)
    : Engine(std::move(options), [&](const ImportOptions&) { return model; }) {}

Engine::Engine(EngineOptions options, const std::function<std::shared_ptr<const Model>(const ImportOptions&)>& open)
    : options_(completed(std::move(options))),
      allowance_(std::make_shared<Allowance>(options_.limits)),
      threads_(options_.threads > 0 ? options_.threads : available_cores()),
      device_(make_backends(options_.backend).front()->device()) {
  const LoadScope scope(allowance_);
  model_ = open(options_.import);
  variables_ = aligned(model_->variables());
  arguments_ = inputs();
  if (saved() != nullptr) options_ = with_settings(std::move(options_), saved()->settings());
  for (const Variable& variable : variables_) arguments_.push_back(variable.port);
  build_from_declarations();
  plan_ahead();
  warnings();  // Logs those of the load.
}

std::shared_ptr<Specialization> Engine::specialize(const std::vector<Type>& types,
                                                   std::span<const Tensor> example) const {
  auto specialization = std::make_shared<Specialization>();
  for (size_t i = 0; i < example.size(); ++i) {
    specialization->example.emplace(arguments_[i].name, example[i]);
    match_shape(types[i].shape, example[i].shape(), specialization->bindings);
  }
  return specialization;
}

Graph Engine::imported_graph(const std::vector<Type>& types,
                             const std::shared_ptr<Specialization>& specialization) const {
  Graph graph = model_->build(types, specialization);
  if (graph.inputs().size() != arguments_.size() || graph.outputs().size() != output_count() + variables_.size()) {
    throw internal_error("the graph's inputs and outputs are not those that the model declared");
  }
  return graph;
}

engine_file::Fused Engine::fused_graph(const std::vector<Type>& types,
                                       const std::shared_ptr<Specialization>& specialization) const {
  if (saved() != nullptr && options_.optimize.dump_directory.empty() && !options_.optimize.quantization.is_active()) {
    std::optional<engine_file::Fused> stored = saved()->fused(fusion_key(options_), types, *specialization);
    log(LogLevel::kInfo, "the engine file has {} fused graph for {}", stored ? "the" : "no", fusion_key(options_));
    if (stored) return std::move(*stored);
  }
  return fuse(imported_graph(types, specialization), options_.optimize, options_.expected_layers);
}

std::shared_ptr<const Variant> Engine::build(const std::vector<Type>& types, std::span<const Tensor> example) const {
  const std::shared_ptr<Specialization> specialization = specialize(types, example);
  engine_file::Fused fused = fused_graph(types, specialization);
  log(LogLevel::kInfo, "built a graph of {}{}", plural(std::ssize(fused.graph.nodes()), "node"),
      example.empty() ? "" : " for the given inputs");
  Request request{types};
  for (const Tensor& x : example) request.example_shapes.push_back(x.shape());
  const ProgramOptions runtime{make_backends(options_.backend), threads_, options_.plan_cache_capacity};
  if (saved() != nullptr) {
    for (const PackedWeights& weights : saved()->packed_weights()) runtime.backends.front()->offer(weights);
  }
  return std::make_shared<Variant>(std::move(request), std::move(fused), std::move(specialization->assumptions),
                                   runtime);
}

void Engine::build_from_declarations() {
  const std::optional<std::vector<Type>> types = declared_types(inputs(), variables_);
  if (!types) return;
  const auto attempt = [&] {
    try {
      return build(*types, {});
    } catch (const Error& error) {
      // The contradiction may come from one name on sizes that always differ.
      const std::vector<Type> separate = without_shared_names(arguments_, *types);
      if (error.kind() != ErrorKind::kInvalidModel || separate == *types) throw;
      return build(separate, {});
    }
  };
  const bool guessing = !std::ranges::all_of(inputs(), &Port::typed);
  try {
    if (guessing) {
      special_.push_back(attempt());
    } else {
      general_ = attempt();
    }
  } catch (const NeedsExample& need) {
    reason_for_waiting_ = need.what();
  } catch (const Error& error) {
    if (!guessing || error.kind() == ErrorKind::kInvalidArgument) throw;
    reason_for_waiting_ = fmt::format("with the inputs' types guessed, {}", error.what());
  }
}

// A device's kernels are compiled, checked and tuned at a node's first plan, which should not fall to the first run.
void Engine::plan_ahead() {
  const bool asked = options_.backend.tune || !options_.typical_shapes.empty();
  if (!asked && (!device_ || !variant() || !std::ranges::all_of(inputs(), has_fixed_shape))) return;

  try {
    prepare(options_.typical_shapes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    if (!asked) return;  // A run will say the same.
    if (general_) throw invalid_argument("at the typical shapes: {}", error.what());
    // The fault may lie in the guessed types or the made-up values.
    warn(fmt::format("the typical shapes are ignored, as zeros of them fail: {}", error.what()));
  }
}

std::shared_ptr<const Plan> Engine::prepare(const std::map<std::string, Ints, std::less<>>& shapes) {
  const LoadScope scope(allowance_);
  std::vector<Tensor> typical = typical_inputs(inputs(), shapes);
  for (const Variable& variable : variables_) typical.push_back(variable.initial);
  const std::vector<const Tensor*> arguments = addresses_of(typical);
  return (general_ && general_->accept(arguments, {}) ? general_ : special_variant(arguments, {}))
      ->program.prepare(arguments);
}

std::shared_ptr<const Variant> Engine::variant() const {
  if (general_) return general_;
  const std::lock_guard lock(mutex_);
  return special_.empty() ? nullptr : special_.back();
}

Port Engine::output(size_t index) const {
  const Port& declared = model_->outputs()[index];
  const std::shared_ptr<const Variant> source = variant();
  return general_ || (source && !(declared.typed && declared.shape)) ? source->describe_output(index, declared)
                                                                     : declared;
}

std::vector<Port> Engine::outputs() const {
  std::vector<Port> ports(output_count());
  for (size_t i = 0; i < ports.size(); ++i) ports[i] = output(i);
  return ports;
}

void Engine::warn(std::string warning) const {
  if (std::ranges::count(warnings_, warning) > 0) return;
  log(LogLevel::kWarning, "{}", warnings_.emplace_back(std::move(warning)));
}

void Engine::collect_warnings(const Variant& variant) const {
  for (const std::string& warning : variant.warnings) warn(warning);
  for (const std::shared_ptr<Backend>& backend : variant.backends) {
    for (std::string& warning : backend->warnings()) warn(std::move(warning));
  }
}

std::vector<const std::string*> Engine::warnings() const {
  const std::lock_guard lock(mutex_);
  if (general_) collect_warnings(*general_);
  for (const auto& special : special_) collect_warnings(*special);
  return addresses_of(warnings_);
}

std::unique_lock<std::timed_mutex> Engine::lock_interruptibly() const {
  std::unique_lock lock(mutex_, std::try_to_lock);
  // By the system clock, since GCC 12's ThreadSanitizer does not see a lock that is timed by the steady one.
  const auto soon = [] { return std::chrono::system_clock::now() + std::chrono::milliseconds(10); };
  while (!lock && !lock.try_lock_until(soon())) check_interrupt();
  return lock;
}

void Engine::drop_caches() {
  contexts_.release_idle();
  if (general_) general_->program.forget_plans();
  const std::unique_lock lock = lock_interruptibly();
  for (const auto& special : special_) collect_warnings(*special);
  if (special_.empty()) return;
  special_.erase(special_.begin(), special_.end() - 1);
  special_.back()->program.forget_plans();
}

std::shared_ptr<const Variant> Engine::special_variant(std::span<const Tensor* const> arguments, CallersStream stream) {
  const std::unique_lock lock = lock_interruptibly();
  const auto accepts = [&](const auto& special) { return special->accept(arguments, stream).has_value(); };
  if (const auto found = std::ranges::find_if(special_, accepts); found != special_.end()) {
    std::rotate(found, found + 1, special_.end());
    return special_.back();
  }
  std::vector<Tensor> example;
  for (const Tensor* x : arguments) example.push_back(device_ ? to_host(*x, *device_, stream) : *x);
  try {
    special_.push_back(build(types_for(arguments_, arguments), example));
  } catch (const Error& error) {
    throw error.kind() == ErrorKind::kInvalidModel ? bad_input("{}", error.what()) : error;
  }
  if (special_.size() > kMaxVariants) {
    collect_warnings(*special_.front());
    special_.erase(special_.begin());
  }
  return special_.back();
}

std::shared_ptr<const Variant> Engine::run(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                                           const RunOptions& options) {
  check_inputs(inputs(), arguments);
  const LimitScope scope(allowance_);
  const Deadline deadline(options.timeout_ms.value_or(options_.limits.run_ms),
                          options.timeout_ms ? "the run's timeout" : R"(the limit "run_ms")", options.ticket);
  const int64_t refusals = allowance_->refusals();
  try {
    return run_once(arguments, results, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit || allowance_->refusals() == refusals) throw;
  }
  drop_caches();
  return run_once(arguments, results, options);
}

std::shared_ptr<const Variant> Engine::run_once(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                                                const RunOptions& options) {
  try {
    std::optional<Bindings> bindings = general_ ? general_->accept(arguments, options.stream) : std::nullopt;
    std::shared_ptr<const Variant> variant = bindings ? general_ : special_variant(arguments, options.stream);
    const ContextPool::Lease context = contexts_.borrow();
    const FastFloatScope fast_floats;
    Team team(threads_);
    variant->program.run(arguments, results, {*context, team, options.observer, options.stream, options.device_outputs},
                         std::move(bindings).value_or(Bindings()));
    return variant;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    throw error.within(describe_size_conflict(inputs(), arguments));
  }
}

void Engine::wait_for(void* stream) {
  const std::lock_guard lock(waiter_mutex_);
  if (!waiter_) waiter_ = device_->make_stream();
  const StreamScope scope(*waiter_, stream);
  waiter_->synchronize();
}

}  // namespace stretto
