// ONNX's element types, and the many ways in which it stores a tensor.
#pragma once

#include <optional>
#include <string>

#include "base/tensor.h"
#include "formats/protobuf.h"
#include "formats/side_files.h"

namespace stretto::onnx {

/// For a TensorProto.DataType. Refuses by name a type that has no counterpart.
DType to_dtype(int64_t code);
std::optional<DType> find_dtype(int64_t code);
int64_t type_code(DType dtype);

struct StoredTensor {
  std::string name;
  int64_t type_code = 0;
  Tensor elements;  ///< None if the type is not supported, which matters only if the tensor is used.

  /// Throws for an unsupported type.
  const Tensor& get() const;
};

/// Raw and external data stay where they are mapped.
StoredTensor parse_tensor(protobuf::Reader message, SideFiles& files);
/// The result is dense.
StoredTensor parse_sparse_tensor(protobuf::Reader message, SideFiles& files);

/// A StringStringEntryProto.
std::pair<std::string, std::string> parse_entry(protobuf::Reader message);

}  // namespace stretto::onnx
