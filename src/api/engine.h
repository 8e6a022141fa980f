// A loaded model: the importer, the passes and the runtime, joined.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "api/variant.h"
#include "backends/registry.h"
#include "base/interrupt.h"
#include "base/limits.h"

namespace stretto {

namespace quantization {
struct Report;
}  // namespace quantization

struct EngineOptions {
  BackendChoice backend;
  /// Otherwise an engine file's own precision replaces the default.
  bool precision_given = false;
  /// Those entries of `keep_f32` that must pick a layer.
  LayerSet expected_layers;
  int threads = 0;
  size_t plan_cache_capacity = ProgramOptions().plan_cache_capacity;
  /// The sizes for which the load makes a plan, by input.
  std::map<std::string, Ints, std::less<>> typical_shapes;
  Limits limits;
  ImportOptions import;
  OptimizeOptions optimize;
  /// Of the calibration that these options have come from, if any.
  std::shared_ptr<const quantization::Report> quantization_report;
};

/// Differs wherever the passes might make another graph of the same model.
std::string fusion_key(const EngineOptions& options);

struct RunOptions {
  CallersStream stream;
  bool device_outputs = false;
  Observer* observer = nullptr;
  std::optional<int64_t> timeout_ms;  ///< In place of the engine's limit.
  Canceller::Ticket ticket{};
};

/// Puts its thread under an engine's limits, for a load or other work on the model that is no run.
struct LoadScope {
  explicit LoadScope(const std::shared_ptr<Allowance>& allowance)
      : limits(allowance), deadline(allowance->limits().load_ms, R"(the limit "load_ms")") {}

  LimitScope limits;
  Deadline deadline;
};

/// What all clones of a model share. Safe to use from many threads. Nearly every model has one variant, built by the
/// load; see ir/specialization.h for those that wait for their first inputs.
class Engine {
 public:
  /// `path` is empty for a model in memory.
  Engine(const Blob& content, const std::string& path, EngineOptions options);
  /// The same model under other options. Those of its import must be the same.
  Engine(const Engine& source, EngineOptions options);
  /// A model that was opened with these options.
  Engine(const std::shared_ptr<const Model>& model, EngineOptions options);

  const std::vector<Port>& inputs() const { return model_->inputs(); }
  /// What the file leaves open is as in `variant()`, once there is one.
  Port output(size_t index) const;
  std::vector<Port> outputs() const;
  size_t output_count() const { return model_->outputs().size(); }
  const std::vector<Variable>& variables() const { return variables_; }
  const Metadata& metadata() const { return model_->metadata(); }
  /// Null unless the model is an engine file.
  const engine_file::SavedEngine* saved() const { return dynamic_cast<const engine_file::SavedEngine*>(model_.get()); }
  const EngineOptions& options() const { return options_; }
  int threads() const { return threads_; }
  /// Null for a back end that runs on the host.
  const std::shared_ptr<Device>& device() const { return device_; }

  /// The variant that assumes nothing, or else the latest. Null before there is one.
  std::shared_ptr<const Variant> variant() const;
  /// Why the load could build no variant, if it tried.
  const std::string& reason_for_waiting() const { return reason_for_waiting_; }
  /// All so far, oldest first. The list only grows, and its texts last as long as the engine.
  std::vector<const std::string*> warnings() const;

  /// `arguments` are the inputs in the model's order, and then the variables. `results` are the outputs, as for
  /// Program::run, and then the variables' new values. Returns the variant that ran, which an observer's nodes are in.
  std::shared_ptr<const Variant> run(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                                     const RunOptions& options);

  /// Makes the first plan for zeros of these shapes, by input, and a variant for them if none suits. An input whose
  /// sizes are all fixed needs no entry.
  std::shared_ptr<const Plan> prepare(const std::map<std::string, Ints, std::less<>>& shapes);

  /// Blocks until the work in one of the caller's streams has ended.
  void wait_for(void* stream);

  /// Frees the working memory that no run holds, and says how many bytes of it were the host's.
  int64_t release_memory() { return contexts_.release_idle(); }

  /// Writes an engine file that holds every variant so far. Errors leave the path to the caller.
  void save(const std::string& path) const;
  /// Writes `variant()` as an ONNX model. Errors leave the path to the caller.
  void export_onnx(const std::string& path) const;

 private:
  Engine(EngineOptions options, const std::function<std::shared_ptr<const Model>(const ImportOptions&)>& open);

  std::shared_ptr<Specialization> specialize(const std::vector<Type>& types, std::span<const Tensor> example) const;
  Graph imported_graph(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) const;
  engine_file::Fused fused_graph(const std::vector<Type>& types,
                                 const std::shared_ptr<Specialization>& specialization) const;
  /// Inputs that lead to the same graph again. `assumed` gives their values, where those mattered.
  std::vector<Tensor> example_for(const Request& request, const Assumptions& assumed) const;
  /// For an action that needs a variant, before there is one.
  Error lacks_graph(std::string_view action) const;
  engine_file::Build build_to_save(const Request& request, const Assumptions& assumed) const;
  std::shared_ptr<const Variant> build(const std::vector<Type>& types, std::span<const Tensor> example) const;
  void build_from_declarations();
  void plan_ahead();
  std::shared_ptr<const Variant> special_variant(std::span<const Tensor* const> arguments, CallersStream stream);
  std::shared_ptr<const Variant> run_once(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                                          const RunOptions& options);
  /// Frees what only makes later runs quicker: idle arenas, plans, and all special variants but the latest.
  void drop_caches();
  /// Another thread holds the mutex for as long as it builds a variant.
  std::unique_lock<std::timed_mutex> lock_interruptibly() const;
  /// The mutex is held for both, once the load has ended.
  void warn(std::string warning) const;
  void collect_warnings(const Variant& variant) const;

  EngineOptions options_;
  std::shared_ptr<Allowance> allowance_;
  int threads_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<const Model> model_;
  std::vector<Variable> variables_;
  std::vector<Port> arguments_;
  std::shared_ptr<const Variant> general_;  ///< Assumes nothing beyond the arguments' declared types. Set by the load.
  std::string reason_for_waiting_;
  ContextPool contexts_;

  mutable std::timed_mutex mutex_;
  std::vector<std::shared_ptr<const Variant>> special_;  ///< The most recently used last.
  mutable std::deque<std::string> warnings_;

  std::mutex waiter_mutex_;
  std::unique_ptr<Stream> waiter_;
};

}  // namespace stretto
