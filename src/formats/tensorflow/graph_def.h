// Reads a GraphDef and the functions in its library.
#pragma once

#include <unordered_map>

#include "formats/tensorflow/body.h"

namespace stretto::tensorflow {

/// FunctionDefs by name. A SavedModel holds many more than it runs, so each is parsed only when it is called.
using Library = std::unordered_map<std::string, Blob>;

struct GraphDef {
  Body body;  ///< In the file's order, and with no results.
  Library library;
  int64_t producer = 0;  ///< The version of the format.
};

GraphDef parse_graph_def(const Blob& message);
Body parse_function(const Blob& message, const Library& library);

/// "node" and 1, from "node:1". Without a number, the output is the first.
std::pair<std::string_view, size_t> split_tensor_name(std::string_view name);

/// How many outputs of the operation a model's user could want.
size_t output_count(const Operation& operation);

/// The key and the value of an entry in a protobuf map of messages.
std::pair<std::string, Blob> parse_map_entry(protobuf::Reader entry);

}  // namespace stretto::tensorflow
