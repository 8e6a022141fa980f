// Converters that hand a call on to one of TensorFlow's operators.
#pragma once

#include <algorithm>

#include "formats/keras/call.h"

namespace stretto::keras {

/// A string that can be a template's argument.
template <size_t Size>
struct OperatorName {
  char text[Size];

  constexpr OperatorName(const char (&name)[Size]) {
    std::copy_n(name, Size, text);
  }  // NOLINT(google-explicit-constructor)
};

/// The call's parameters from `first_attribute` on are the operator's attributes, under their first spellings.
Values forward_call(Builder& b, const Call& call, std::string_view kind, const Values& inputs, size_t first_attribute);

/// The first parameters are the operator's inputs, as they are.
template <OperatorName Kind, size_t Inputs>
Results forward(Builder& b, const Call& call) {
  Values inputs;
  for (size_t i = 0; i < Inputs; ++i) inputs.push_back(call.input(i));
  return forward_call(b, call, Kind.text, inputs, Inputs);
}

/// The same, with the inputs brought to one type.
template <OperatorName Kind, size_t Inputs>
Results forward_alike(Builder& b, const Call& call) {
  return forward_call(b, call, Kind.text, call.operands(Inputs), Inputs);
}

}  // namespace stretto::keras
