// Hands an operator to the user's code: one written for that name, or the fallback that takes them all.
#pragma once

#include "formats/torch/aten/dispatch.h"

namespace stretto::torch {

/// The key of the factory that takes any operator. It is given the attributes "operator" and "arguments". The latter
/// is JSON, {"args": [...], "kwargs": {...}}, in which these refer to the node's input i:
///   {"tensor": i}, {"number": i} for a scalar, and {"size": i} for the int p - n of an empty tensor [0, p, n].
inline constexpr std::string_view kFallbackKey = "*";

Item call_fallback(Memory& memory, std::string_view name, const Arguments& arguments, const CustomFactory& factory);

/// Tensors become the inputs. The other arguments become attributes, named by their keyword or else by their position.
Item call_user_operator(Memory& memory, const Arguments& arguments, const CustomFactory& factory);

}  // namespace stretto::torch
