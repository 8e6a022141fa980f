// Reads the ProgramDesc protobuf of Paddle 1 and 2.
#pragma once

#include "base/memory.h"
#include "formats/paddle/program.h"
#include "formats/protobuf.h"

namespace stretto::paddle {

bool is_legacy_program(const Blob& content);
Program parse_legacy_program(const Blob& content);

/// Reads a TensorDesc message, which the parameter files of both generations also use.
void read_tensor_description(protobuf::Reader message, Declaration& declaration);

}  // namespace stretto::paddle
