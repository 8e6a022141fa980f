// How closely two results must agree, and how closely they do.
#pragma once

#include "base/tensor.h"
#include "runtime/program.h"

namespace stretto {

/// The largest difference over the largest expected magnitude. For integers wider than a byte, and booleans, it is the
/// share that differ. It is at least 1 for another shape, or where only one side has a NaN or an infinity.
double error_of(const Tensor& actual, const Tensor& expected);

/// The same for a model's output. A detector's rows go column by column, so that pixels cannot hide wrong scores.
double output_error(const Tensor& actual, const Tensor& expected, const Program& program);

int64_t count_nans(const Tensor& x);

/// The error that is to be expected of a precision, and of the narrowest type in a program.
double tolerance_for(std::string_view precision);
double tolerance_for(const Program& program);

}  // namespace stretto
