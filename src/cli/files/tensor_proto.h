// ONNX's TensorProto, the format of the .pb files in its test data sets.
#pragma once

#include <optional>
#include <string_view>

#include "cli/files/bytes.h"

namespace stretto::cli {

// The format has no signature: bytes that do not parse as a tensor give nothing.
std::optional<NamedTensor> decode_tensor_proto(std::string_view bytes);

}  // namespace stretto::cli
