// Builds a model in one quantised form after another, and measures each against the float model.
#pragma once

#include <map>
#include <span>

#include "api/clone.h"
#include "api/quantization/calibration.h"
#include "api/quantization/report.h"

namespace stretto::quantization {

/// The source's model on the host in float32, apart from `options`: what is learnt from it holds on any back end.
std::shared_ptr<Engine> plain_engine(const Engine& source, Options options);

Batch run(Clone& clone, const Batch& batch);

class Trials {
 public:
  /// Runs the float model on the batches. The later ones are left out if the results would take too much memory.
  Trials(const Engine& source, std::span<const Batch> batches);

  size_t batch_count() const { return expected_.size(); }

  /// How each layer runs by this recipe, and its own error.
  std::vector<LayerReport> layers(const Recipe& recipe) const;
  /// The RMS error of the worst output, where this layer is the only one that is quantised.
  double harm(const Recipe& recipe, const std::string& layer) const;

  /// With all the source's options, on its back end.
  EngineOptions final_options(const Recipe& recipe) const;
  std::vector<OutputReport> judge(const Recipe& recipe) const;

 private:
  Options options_for(const Recipe& recipe) const;
  std::vector<OutputReport> compare(const std::shared_ptr<Engine>& engine, size_t max_batches) const;

  const Engine& source_;
  std::span<const Batch> batches_;
  std::vector<Batch> expected_;
};

}  // namespace stretto::quantization
