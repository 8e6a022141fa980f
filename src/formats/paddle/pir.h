// Reads the JSON form of Paddle 3's IR.
#pragma once

#include "base/memory.h"
#include "formats/paddle/program.h"

namespace stretto::paddle {

bool is_pir_program(const Blob& content);

/// Inputs and parameters keep their names, and value number 7 is the variable "%7". An operation that works in place
/// assigns its operand's variable.
Program parse_pir_program(const Blob& content);

}  // namespace stretto::paddle
