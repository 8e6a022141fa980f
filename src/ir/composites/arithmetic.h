// Elementwise functions and reductions that take several nodes.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// x as float32 if it is a 16-bit float, so that a formula of several steps rounds once. Null stays null.
Value* widen(Builder& b, Value* x);
/// The same, and integers become float64.
Value* to_real(Builder& b, Value* x);

/// min(max(x, low), high) for scalar bounds, either of which may be null.
Value* clamp(Builder& b, Value* x, Value* low, Value* high);
Value* relu(Builder& b, Value* x);
/// base ^ exponent, in the type of the base. The exponent may have another.
Value* power(Builder& b, Value* base, Value* exponent);
/// x * factor, and x itself for a factor of 1.
Value* scaled(Builder& b, Value* x, double factor);
Value* is_finite(Builder& b, Value* x);
/// Casts floats to an integer type, with those outside its range at its ends.
Value* saturate(Builder& b, Value* x, DType integer_type);

/// log(1 + x) and exp(x) - 1, accurate near 0.
Value* log1p(Builder& b, Value* x);
Value* expm1(Builder& b, Value* x);

/// log(sum(exp(x))) without overflow, with size 1 along the axes.
Value* log_sum_exp(Builder& b, Value* x, const Ints& axes);
/// The same over each prefix along one axis.
Value* running_log_sum_exp(Builder& b, Value* x, int64_t axis);
/// sum(|x| ^ p) ^ (1 / p), where `sum` adds up whichever elements belong together.
Value* p_norm(Builder& b, Value* x, double p, const std::function<Value*(Value*)>& sum);
/// The running sum or product. `exclusive` leaves each element out of its own result.
Value* cumulative(Builder& b, op::ReduceFn fn, Value* x, int64_t axis, bool exclusive, bool reverse);

}  // namespace stretto
