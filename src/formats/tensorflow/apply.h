// Applies one of TensorFlow's operators outside a TensorFlow graph, as Keras's operator layers do.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/builder.h"

namespace stretto::tensorflow {

/// A bool is 0 or 1, and a shape is its sizes, with -1 for an unknown one.
using AttributeValue = std::variant<int64_t, double, std::string, DType, Ints, std::vector<double>, Tensor>;
using AttributeValues = std::map<std::string, AttributeValue, std::less<>>;

/// Whether `apply_operator` knows this kind, such as "StridedSlice": one that maps tensors to tensors, with no state.
bool can_apply(std::string_view kind);

/// All the operator's outputs. Inputs and attributes are as in a NodeDef, with lists of inputs spliced in. Attributes
/// may be left out where they have defaults or follow from the inputs (T, N, Tidx); unknown ones are ignored.
Values apply_operator(Builder& b, std::string_view kind, const AttributeValues& attributes, const Values& inputs);

}  // namespace stretto::tensorflow
