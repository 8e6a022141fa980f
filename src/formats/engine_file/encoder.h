// Writes sizes, tensors and graphs into an engine file's index.
#pragma once

#include <index_generated.h>

#include <map>
#include <unordered_map>

#include "formats/engine_file/container.h"
#include "ir/graph.h"

namespace stretto {
struct Atom;
}

namespace stretto::engine_file {

template <typename T>
using Offset = flatbuffers::Offset<T>;
template <typename T>
using ListOffset = Offset<flatbuffers::Vector<Offset<T>>>;

/// Serves one list of sizes. A flat buffer is built from the leaves up, so each result is only a place in `out`.
class Encoder {
 public:
  Encoder(flatbuffers::FlatBufferBuilder& out, Weights& weights) : out_(out), weights_(weights) {}

  flatbuffers::FlatBufferBuilder& out() const { return out_; }

  Offset<flatbuffers::String> text(std::string_view text) { return out_.CreateSharedString(text.data(), text.size()); }
  /// The position in `sizes()`.
  uint32_t size(const Dim& dim);
  /// A null shape is one of unknown rank.
  Offset<fb::Type> type(DType dtype, const Shape* shape);
  Offset<fb::Tensor> tensor(const Tensor& tensor);
  Offset<fb::Graph> graph(const Graph& graph);

  /// All that have been mentioned so far.
  ListOffset<fb::Size> sizes() { return out_.CreateVector(sizes_); }

  /// The list of what `encode` makes of each element.
  template <typename Range, typename Encode>
  auto list(const Range& range, const Encode& encode) {
    std::vector<decltype(encode(*range.begin()))> encoded;
    for (const auto& element : range) encoded.push_back(encode(element));
    return out_.CreateVector(encoded);
  }

 private:
  using SizeKey = std::tuple<fb::SizeKind, int64_t, std::string, uint32_t, uint32_t>;

  uint32_t add_size(const SizeKey& key);
  uint32_t constant(int64_t value) { return add_size({fb::SizeKind::Constant, value, "", 0, 0}); }
  uint32_t combine(fb::SizeKind kind, uint32_t left, uint32_t right) { return add_size({kind, 0, "", left, right}); }
  uint32_t factor(const std::shared_ptr<const Atom>& atom);

  flatbuffers::FlatBufferBuilder& out_;
  Weights& weights_;
  std::vector<Offset<fb::Size>> sizes_;
  std::map<SizeKey, uint32_t> positions_;
  /// A formula may use one part many times, so that walking it as a tree would never end.
  std::unordered_map<std::shared_ptr<const Atom>, uint32_t> atoms_;
};

}  // namespace stretto::engine_file
