// Stretto's own format, which docs/engine-files.md describes.
#pragma once

#include "formats/model.h"
#include "ir/packed_weights.h"

namespace stretto::engine_file {

/// How the model was meant to run.
struct Settings {
  std::string precision;
  std::vector<std::string> keep_f32;
  std::string ranges;  ///< Of a calibration, for people to read. The graphs have them built in.
};

/// A graph after the passes.
struct Fused {
  Graph graph;
  std::map<std::string, int64_t> rewrites;
  std::vector<std::string> warnings;  ///< Of the passes. A file does not keep them.
};

/// The model, built for some kind of inputs.
struct Build {
  Graph graph;
  Assumptions assumptions;
  std::optional<Fused> fused;
};

struct Contents {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Variable> variables;
  Metadata metadata;
  Settings settings;
  std::vector<Build> builds;  ///< A run takes the first that suits its inputs.
  std::string fused_for;      ///< Differs wherever the passes might have given other graphs.
  std::vector<PackedWeights> packed;
};

/// Equal tensors are stored once. Refuses custom operators. Errors leave the path to the caller.
void write(const Contents& contents, const std::string& path);

/// Its graphs are the stored ones, so their inputs may be less general than those asked for.
class SavedEngine : public Model {
 public:
  virtual const Settings& settings() const = 0;
  /// What the passes would make of `build`, if the file has that under this key.
  virtual std::optional<Fused> fused(std::string_view key, const std::vector<Type>& inputs,
                                     Specialization& specialization) const = 0;
  /// None unless this very build of the library wrote the file. Their sources share the graphs' memory.
  virtual std::vector<PackedWeights> packed_weights() const = 0;
};

bool recognizes(const Blob& content);
/// Gives a SavedEngine.
std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options);

}  // namespace stretto::engine_file
