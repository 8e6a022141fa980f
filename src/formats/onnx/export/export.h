// Writes a graph as an ONNX model, which docs/export.md describes.
#pragma once

#include <string>
#include <vector>

#include "formats/model.h"

namespace stretto::onnx {

/// What an exported file says beside the graph.
struct Description {
  /// As the file is to declare them. All have shapes, which may be narrower than the graph's.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The file fixes these sizes where it can. A run that breaks another assumption fails.
  Assumptions assumptions;
  Metadata metadata;
  std::string stretto_version;
};

/// Refuses by name what standard operators cannot express. Errors leave the path to the caller.
void export_model(const Graph& graph, const Description& description, const std::string& path);

}  // namespace stretto::onnx
