// Reads sizes, tensors and graphs from an engine file's index, which FlatBuffers has verified.
#pragma once

#include <index_generated.h>

#include "formats/engine_file/container.h"
#include "ir/graph.h"

namespace stretto::engine_file {

template <typename T>
using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

/// Serves one list of sizes.
class Decoder {
 public:
  /// The symbols in `fixed` give way to their values.
  Decoder(const Container& file, const List<fb::Size>& sizes, const Bindings& fixed = {});

  /// Empty for an absent one.
  std::string text(const flatbuffers::String* text);
  const Dim& size(uint32_t position) const;
  Type type(const fb::Type& type);
  /// It shares the file's memory.
  Tensor tensor(const fb::Tensor& tensor);
  /// Applies each node's shape rule.
  Graph graph(const fb::Graph& graph);

 private:
  Dim evaluate(const fb::Size& entry, const Bindings& fixed);
  void add_node(const fb::Node& node, Graph& graph, Values& values);
  /// Many tables may point to one long list, so a small index could otherwise ask for any amount of memory.
  void spend(size_t elements);

  const Blob& weights_;
  size_t budget_;
  std::vector<Dim> sizes_;
};

}  // namespace stretto::engine_file
