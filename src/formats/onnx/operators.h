// The table of operators. To add one, write a converter in operators/ and list it at the end of that file.
#pragma once

#include <span>
#include <string_view>

#include "formats/onnx/call.h"
#include "ir/custom_operator.h"

namespace stretto::onnx {

/// The last version of the default domain whose rules the converters follow.
inline constexpr int64_t kNewestOpset = 29;

/// Builds a node's outputs. It may leave out those at the end that the node does not want.
using Converter = Items (*)(Builder& b, const Call& node);

struct Operator {
  std::string_view kind;  ///< As NodeProto::kind() spells it.
  Converter convert;
};

using Operators = std::span<const Operator>;

Operators attention_operators();
Operators control_flow_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators microsoft_operators();
Operators microsoft_attention_operators();
Operators microsoft_quantization_operators();
Operators normalization_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators window_operators();

/// Null for an operator that is not supported.
Converter find_converter(std::string_view kind);

/// The first opset in which the operator has the meaning that its converter gives it. It is never later than 7.
int64_t oldest_opset(std::string_view kind);

/// Builds a node that the user's code implements.
Items convert_custom(Builder& b, const Call& node, const CustomFactory& factory);

}  // namespace stretto::onnx
