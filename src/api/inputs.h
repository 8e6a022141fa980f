// Matches the tensors of a call to a model's inputs, and explains where they do not fit.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/model.h"

namespace stretto {

template <typename Container>
auto addresses_of(const Container& values) {
  std::vector<const typename Container::value_type*> addresses;
  addresses.reserve(values.size());
  for (const auto& value : values) addresses.push_back(&value);
  return addresses;
}

bool has_fixed_shape(const Port& port);

/// The tensors in the model's order. Without `names` they must be in that order already. As in TensorFlow, "x"
/// and "x:0" stand for each other.
std::vector<const Tensor*> order_inputs(const std::vector<Port>& ports, std::span<const char* const> names,
                                        std::vector<const Tensor*> tensors);

/// Checks dtypes, ranks and fixed sizes.
void check_inputs(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

/// Says which two inputs give one named size different values, or nothing if none do. That is no error in itself:
/// exporters often use one name for sizes that differ, and frameworks do not check.
std::string describe_size_conflict(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

/// Zeros of the shape that `typical` gives for each input, or that the model has fixed.
std::vector<Tensor> typical_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Ints, std::less<>>& typical);

/// The types of the inputs and the variables, if the rank of each input is known. What a variable leaves open is taken
/// from its initial value.
std::optional<std::vector<Type>> declared_types(const std::vector<Port>& inputs,
                                                const std::vector<Variable>& variables);
/// The types with a symbol of its own for each later use of a name.
std::vector<Type> without_shared_names(const std::vector<Port>& ports, std::vector<Type> types);
/// The most general types that these tensors have: the declared ones, with a new symbol for each size that the file
/// lacks or that the tensors show to be misnamed.
std::vector<Type> types_for(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

}  // namespace stretto
