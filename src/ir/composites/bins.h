// Adaptive pooling: into a given number of bins along each spatial axis. Images are channels last.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// Bin i of n covers the pixels from floor(i * size / n) up to ceil((i + 1) * size / n).
Value* pool_adaptively(Builder& b, op::PoolFn fn, Value* x, const Shape& counts);
/// For each bin, the first pixel of x that has its maximum, counted in row-major order.
Value* adaptive_max_positions(Builder& b, Value* x, const Shape& counts);

}  // namespace stretto
