// The table of operators. To add one, write a converter in operators/ and list it at the end of that file.
#pragma once

#include <span>

#include "formats/tensorflow/call.h"
#include "ir/custom_operator.h"

namespace stretto::tensorflow {

using Converter = Items (*)(Builder& b, const Call& node);

struct Operator {
  std::string_view kind;
  Converter convert;
};

using Operators = std::span<const Operator>;

// These map tensors to tensors.
Operators convolution_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators segment_operators();
Operators shape_operators();
Operators slicing_operators();

// These work on other items too, or need a graph around them.
Operators control_flow_operators();
Operators list_operators();
Operators signal_operators();
Operators storage_operators();

/// Null for an operator that is not supported.
Converter find_converter(std::string_view kind);
/// The same, among those that map tensors to tensors.
Converter find_tensor_converter(std::string_view kind);

/// Reports all at once the operators that nothing implements. Where all of them lie in branches that a flag may rule
/// out, as for training, it instead returns the message.
std::string check_operators(const Body& body, const CustomFactories& custom);

/// Builds a node that the user's code implements.
Items convert_custom(Builder& b, const Call& node, const CustomFactory& factory, size_t outputs);
/// Builds a node that has a complex input.
Items convert_complex(Builder& b, const Call& node, Converter converter);

}  // namespace stretto::tensorflow
