// Reads a tensor bundle: an index, and shards that hold the tensors' bytes.
#pragma once

#include "formats/side_files.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/tensors.h"

namespace stretto::tensorflow {

class Checkpoint {
 public:
  /// `prefix` is the index's name beside the model, without its extension.
  Checkpoint(SideFiles& files, std::string prefix);

  bool contains(const std::string& key) const { return entries_.contains(key); }
  /// The tensor stays in the mapped shard, unless it was saved in slices. `part` is empty for all of it, or names a
  /// slice as RestoreV2 does: "10 5 0,4:-" is the first four rows of a 10 x 5 matrix.
  Tensor read(const std::string& key, std::string_view part = "");
  /// The bytes of a tensor that holds one string.
  Blob read_string(const std::string& key);

 private:
  struct Entry;

  Entry entry(const std::string& key) const;
  Blob bytes_of(const Entry& entry);
  Tensor read_stored(const Entry& entry);
  Tensor assemble(const std::string& key, const Entry& whole);

  SideFiles& files_;
  std::string prefix_;
  Table entries_;
  int64_t shards_ = 0;
};

}  // namespace stretto::tensorflow
