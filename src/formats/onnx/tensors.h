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
  /// Whether the file has integers of 2 or 4 bits, of which `elements` has one in each byte.
  bool is_widened() const;
};

/// Raw and external data stay where they are mapped.
StoredTensor parse_tensor(protobuf::Reader message, SideFiles& files);
/// The result is dense.
StoredTensor parse_sparse_tensor(protobuf::Reader message, SideFiles& files);

/// Integers of 2 or 4 bits, of which each byte holds the first in its lowest bits, as int8 or uint8.
Tensor unpack_bits(const Tensor& bytes, int64_t bits, DType dtype, Ints shape);

/// A StringStringEntryProto.
std::pair<std::string, std::string> parse_entry(protobuf::Reader message);

}  // namespace stretto::onnx
