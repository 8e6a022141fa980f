// The arrays and texts of an HDF5 file, as the reader program lists them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace stretto::keras {

/// Paths have no slash in front. Backslashes, which Keras 2 writes on Windows, count as slashes.
class Hdf5File {
 public:
  /// Runs the reader, and checks all that it says. Arrays that the file stores plainly share its memory.
  explicit Hdf5File(const Blob& content);

  /// Null if there is none, or it holds no numbers.
  const Tensor* array(const std::string& path) const;
  bool has_arrays_under(const std::string& group) const;
  /// An attribute's strings, joined from the parts "name0", "name1"... of a long one. Empty if there is none.
  std::vector<std::string> texts(const std::string& group, const std::string& name) const;

 private:
  void read_listing(const Blob& listing, const Blob& content);

  std::map<std::string, Tensor> arrays_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> attributes_;
};

bool is_hdf5(const Blob& content);

}  // namespace stretto::keras
