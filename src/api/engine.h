// A loaded model: the importer, the passes and the runtime, joined.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/registry.h"
#include "formats/model.h"
#include "passes/optimize.h"
#include "runtime/program.h"

namespace stretto {

struct EngineOptions {
  BackendChoice backend;
  int threads = 0;
  size_t plan_cache_capacity = ProgramOptions().plan_cache_capacity;
  ImportOptions import;
  OptimizeOptions optimize;
};

/// The model's graph, built under some assumptions and made ready to run.
struct Variant {
  Variant(Graph imported, Assumptions assumed, const OptimizeOptions& passes, const ProgramOptions& runtime);

  /// Whether inputs of the right dtypes are among those that the graph was built for.
  bool accepts(std::span<const Tensor* const> inputs) const;

  Graph graph;
  Assumptions assumptions;
  RewriteCounts rewrites;
  Program program;
};

/// Safe to use from many threads. Nearly every model has one variant, built by the load; see ir/specialization.h for
/// those that wait for their first inputs.
class Engine {
 public:
  /// `path` is empty for a model in memory.
  Engine(const Blob& content, const std::string& path, EngineOptions options);

  const std::vector<Port>& inputs() const { return model_->inputs(); }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return model_->metadata(); }
  const EngineOptions& options() const { return options_; }
  int threads() const { return threads_; }

  /// The variant built by the load, or else the latest. Null before there is one.
  std::shared_ptr<const Variant> variant() const;

  /// `inputs` are in the model's order; `outputs` are as for Program::run. Returns the variant that ran, which the
  /// entries of `profile` point into.
  std::shared_ptr<const Variant> run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs,
                                     Profile* profile = nullptr);

 private:
  std::shared_ptr<const Variant> build(const std::vector<Type>& types, std::span<const Tensor* const> example) const;
  std::shared_ptr<const Variant> build_general(const std::vector<Type>& declared) const;
  std::shared_ptr<const Variant> variant_for(std::span<const Tensor* const> inputs);

  EngineOptions options_;
  int threads_;
  std::unique_ptr<Model> model_;
  std::vector<Port> outputs_;
  std::shared_ptr<const Variant> general_;  ///< Assumes nothing beyond the inputs' declared types. Set by the load.
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const Variant>> special_;  ///< The most recently used last.
  ContextPool contexts_;
};

}  // namespace stretto
