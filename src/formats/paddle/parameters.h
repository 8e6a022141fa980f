// Finds and reads a program's parameters.
#pragma once

#include "base/tensor.h"
#include "formats/model.h"
#include "formats/paddle/program.h"

namespace stretto::paddle {

/// They stay in the mapped files, perhaps misaligned.
using Parameters = std::map<std::string, Tensor, std::less<>>;

/// From the file, folder or bytes that the options give, and otherwise from beside the program, whose path is empty if
/// it came from memory. Of files that hold one parameter each, only the `needed` ones are opened.
Parameters load_parameters(const Program& program, const NameSet& needed, const std::string& path,
                           const ImportOptions& options);

}  // namespace stretto::paddle
