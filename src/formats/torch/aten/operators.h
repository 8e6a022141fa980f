// The table of operators. To add one, write a converter in operators/ and list it at the end of that file.
//
// The in-place twin (`add_`, `__iand__`), the copying twin of a view (`permute_copy`) and `out=` need no entry.
#pragma once

#include <span>

#include "formats/torch/aten/call.h"

namespace stretto::torch {

using Converter = Result (*)(Builder& b, const Call& c);

/// Of several with one name, the first that the arguments suit is called.
struct Operator {
  std::string_view signature;  ///< In the notation of signature.h.
  Converter convert;
};

using Operators = std::span<const Operator>;

Operators activation_operators();
Operators attention_operators();
Operators binary_operators();
Operators complex_operators();
Operators conversion_operators();
Operators convolution_operators();
Operators creation_operators();
Operators embedding_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators movement_operators();
Operators norm_operators();
Operators normalization_operators();
Operators number_operators();
Operators pooling_operators();
Operators property_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators scatter_operators();
Operators signal_operators();
Operators sorting_operators();
Operators unary_operators();
Operators view_operators();
Operators vision_operators();

}  // namespace stretto::torch
