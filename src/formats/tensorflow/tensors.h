// TensorFlow's element types, shapes and stored tensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "formats/protobuf.h"

namespace stretto::tensorflow {

/// Sizes with -1 for an unknown one, or nothing where even the rank is unknown.
using DeclaredShape = std::optional<Ints>;

/// Nothing for a type that Stretto's tensors cannot have. Quantised types are the integers that store them.
std::optional<DType> find_dtype(int64_t code);
/// The same, or an error that names the type.
DType to_dtype(int64_t code);
int64_t type_code(DType dtype);
/// The type of the two parts, if the code is that of a complex type.
std::optional<DType> complex_part(int64_t code);

DeclaredShape parse_shape(protobuf::Reader message);
bool is_complete(const DeclaredShape& shape);

/// Any byte but 0 is true, where Stretto's bools must be 0 or 1.
Tensor tensor_from_bytes(DType dtype, Ints shape, const Blob& bytes);

/// A TensorProto.
struct Literal {
  int64_t type_code = 0;
  Ints shape;
  /// Absent unless they are numbers. A complex number's parts lie along one more axis. Where all the elements are
  /// the same, there may be just one.
  Tensor elements;
  std::vector<std::string> strings;
};

Literal parse_literal(const Blob& message);
/// In the literal's shape. Absent unless they are real numbers.
Tensor all_elements(const Literal& literal);

}  // namespace stretto::tensorflow
