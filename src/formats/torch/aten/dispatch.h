// Calls PyTorch's operators by name: those of the table, and for the rest, the user's.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "formats/torch/aten/item.h"
#include "formats/torch/aten/memory.h"
#include "ir/custom_operator.h"

namespace stretto::torch {

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string, Item>> keywords;
  /// How many results the caller unpacks. Only a custom operator needs to be told.
  size_t results = 1;
};

/// `name` is "aten::add" or "aten::add.Tensor". The arguments choose the overload, so only a custom operator is told of
/// the suffix. Several results come as a tuple. Errors leave the operator's name, and the nodes' origin, to the caller.
Item call_operator(Memory& memory, std::string_view name, const Arguments& arguments, const CustomFactories& custom);

/// Whether the table or the user has an operator of this name.
bool is_supported(std::string_view name, const CustomFactories& custom);

/// Whether the results may be the first argument or views of it, and whether its elements may be overwritten.
bool may_share_storage(std::string_view name);
bool writes_in_place(std::string_view name);

/// Throws the one error that lists those of a model's operators that are not supported, if there are any.
void require_operators(const std::set<std::string>& names, const CustomFactories& custom);

}  // namespace stretto::torch
