// The table of operators. To add one, write a converter in operators/ and list it at the end of that file.
#pragma once

#include <span>
#include <string_view>

#include "formats/paddle/call.h"
#include "ir/custom_operator.h"

namespace stretto::paddle {

/// Builds the results, in the order of their slots. It may leave out those at the end that nothing wants.
using Converter = Items (*)(Builder& b, const Call& c);

enum class LodUse {
  kPasses,    ///< A result with as many rows as the first input gets that input's LoD.
  kConsumes,  ///< The converter may read LoDs, and its results have none.
  kMakes,     ///< The converter may read LoDs, and returns `Dense(value, offsets)`.
};

struct Operator {
  /// The kinds in each generation, with spaces between them. PIR's in-place forms, such as "relu_", need no mention.
  std::string_view legacy;
  std::string_view pir;
  /// "X Y -> Out": names for PIR's operands and results, in their order, which are the legacy slots' where there are
  /// such. A legacy input need not be listed, but a result must. A last name that ends in * takes the rest too.
  std::string_view slots;
  Converter convert;
  LodUse lod = LodUse::kPasses;
};

using Operators = std::span<const Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators array_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators creation_operators();
Operators detection_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators sequence_operators();
Operators shape_operators();
Operators slicing_operators();

/// Null for an operator that is not supported.
const Operator* find_operator(Generation generation, std::string_view kind);

/// The words of a list in the table.
std::vector<std::string_view> words_of(std::string_view list);

/// Paddle's own optimiser fuses layers by setting attributes on one of them, which no converter reads.
void refuse_fused_forms(const Call& c);

/// Builds an operation that the user's code implements. It gets the tensors of all the slots, in the file's order.
Items convert_custom(Builder& b, const Call& c, const CustomFactory& factory);

}  // namespace stretto::paddle
