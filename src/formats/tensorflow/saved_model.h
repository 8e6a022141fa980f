// Reads saved_model.pb: the graph that serves, its signatures, and what tells its variables' values.
#pragma once

#include "formats/tensorflow/graph_def.h"

namespace stretto::tensorflow {

/// One input or output of a signature.
struct TensorInfo {
  std::string tensor;  ///< Its name in the graph; empty for a sparse or ragged one.
  int64_t type_code = 0;
  DeclaredShape shape;
};

struct Signature {
  std::map<std::string, TensorInfo, std::less<>> inputs;
  std::map<std::string, TensorInfo, std::less<>> outputs;
};

struct SavedModel {
  GraphDef graph;
  bool is_frozen_graph = false;  ///< Then there is nothing else.
  std::map<std::string, Signature, std::less<>> signatures;
  std::string version;                    ///< Of the TensorFlow that wrote it.
  std::string restorer;                   ///< The operation that loads the checkpoint.
  std::vector<std::string> initializers;  ///< The operations that run after it, to fill tables.
  /// The names of the variables, by their numbers in the object graph that TensorFlow 2 also writes.
  std::map<size_t, std::string> variable_objects;
};

SavedModel parse_saved_model(const Blob& content);

/// The name of the signature to run. `wanted` is empty for the default, and so is the result where there is none.
std::string choose_signature(const SavedModel& model, const std::string& wanted);

/// The keys of variables in a checkpoint, by their numbers in its object graph.
std::map<size_t, std::string> parse_checkpoint_keys(const Blob& object_graph);

}  // namespace stretto::tensorflow
