// The one error that lists every operator which an importer lacks.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace stretto {

/// By an operator's name, which remarks may follow after a space, the nodes that use it; 0 where that is unknown.
using MissingOperators = std::map<std::string, int64_t>;

/// "the model uses 2 unsupported operators: Alpha (1 node), Beta before opset 7 (3 nodes); advice".
Error refuse_operators(const MissingOperators& missing, std::string_view advice = {});

/// The names that such an error lists, as a caller would supply the operators. None for any other error.
std::vector<std::string> refused_operators(const Error& error);

}  // namespace stretto
