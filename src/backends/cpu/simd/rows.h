// Elementwise functions over rows of floats.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ir/ops.h"

namespace stretto::cpu {

/// out[i] = f(in[0][i], in[1][i]...) for i below `count`. `out` may be an input. `unary` holds the attributes, for the
/// functions that have any.
using RowFunction = void (*)(const void* const* in, void* out, int64_t count, const op::Unary& unary);

/// Each gives null for a function that has no vector form.
struct RowKernels {
  RowFunction (*unary)(op::UnaryFn fn);
  RowFunction (*binary)(op::BinaryFn fn);
};

const RowKernels& row_kernels(Isa isa);

}  // namespace stretto::cpu
