// Keeps track of tensors that may share their elements, although the graph holds them apart.
#pragma once

#include <map>
#include <set>

#include "formats/torch/aten/tensor_ref.h"

namespace stretto::torch::script {

/// What comes out of a branch or a loop of the graph is a copy, where PyTorch would hand on the tensor itself. That is
/// the same as long as nobody writes to one of the two and then reads the other.
class Aliases {
 public:
  /// In some runs `copy` stands for `source`.
  void link(const StorageRef& copy, const StorageRef& source);
  void note_write(const StorageRef& storage);
  /// Throws an unsupported error if a write may have missed this storage.
  void check_read(const StorageRef& storage) const;
  /// How many storages are copies.
  size_t size() const { return sources_.size(); }

 private:
  std::map<StorageRef, std::set<StorageRef>> sources_;
  std::set<StorageRef> stale_;
};

}  // namespace stretto::torch::script
