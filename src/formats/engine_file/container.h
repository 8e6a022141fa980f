// The outside of an engine file: a header, the index and the weights, under one checksum.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/tensor.h"

namespace stretto::engine_file {

/// The elements of all tensors, end to end.
class Weights {
 public:
  /// Gives the offset of the elements, which are added unless equal bytes are there already.
  uint64_t add(const Tensor& tensor);

  /// With the padding between them. They last as long as this object.
  const std::vector<std::span<const std::byte>>& pieces() const { return pieces_; }

 private:
  struct Placed {
    Tensor tensor;
    uint64_t offset;
  };

  std::unordered_multimap<uint64_t, Placed> by_hash_;
  std::vector<std::span<const std::byte>> pieces_;
  uint64_t size_ = 0;
};

void write_container(const std::string& path, std::span<const std::byte> index, const Weights& weights);

struct Container {
  Blob index;
  Blob weights;
};

/// Checks the length, the checksum and the version.
Container open_container(const Blob& content);

}  // namespace stretto::engine_file
