// Transposes a matrix of 4-byte elements.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace stretto::cpu {

/// to[j * to_stride + i] = from[i * from_stride + j] for i below `rows` and j below `columns`. The bits are only moved,
/// so any 4-byte type will do, and `from` may be misaligned.
using TransposeFunction = void (*)(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                                   int64_t columns);

TransposeFunction transpose_kernel(Isa isa);

}  // namespace stretto::cpu
