// Matches the tensors of a call to a model's inputs, and explains where they do not fit.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/model.h"

namespace stretto {

/// The tensors in the model's order. Without `names` they must be in that order already.
std::vector<const Tensor*> order_inputs(const std::vector<Port>& ports, std::span<const char* const> names,
                                        std::vector<const Tensor*> tensors);

/// Checks dtypes, ranks and fixed sizes.
void check_inputs(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

/// Says which two inputs give one named size different values, or nothing if none do. That is no error in itself:
/// exporters often use one name for sizes that differ, and frameworks do not check.
std::string describe_size_conflict(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

/// The ports' types, if the rank of each is known.
std::optional<std::vector<Type>> declared_types(const std::vector<Port>& ports);
/// The types with a symbol of its own for each later use of a name.
std::vector<Type> without_shared_names(const std::vector<Port>& ports, std::vector<Type> types);
/// The most general types that these tensors have: the declared ones, with a new symbol for each size that the file
/// lacks or that the tensors show to be misnamed.
std::vector<Type> types_for(const std::vector<Port>& ports, std::span<const Tensor* const> tensors);

}  // namespace stretto
