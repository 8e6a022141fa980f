// Finds the nodes that a graph's outputs need, and an order in which they can be imported.
#pragma once

#include <set>

#include "formats/onnx/proto.h"

namespace stretto::onnx {

/// Drops the nodes that the outputs do not need, and sorts the rest, keeping the file's order where it is valid. Does
/// the same in subgraphs. An input counts as given even if a node makes it. Returns the names that are used but that
/// neither a node nor an initialiser supplies: inputs, and the values of enclosing graphs.
std::set<std::string> schedule(GraphProto& graph);

}  // namespace stretto::onnx
