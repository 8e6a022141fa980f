// The accuracy guard: keeps the most harmful layers in float, and no more of them than it must.
#pragma once

#include "api/quantization/trials.h"

namespace stretto::quantization {

/// Given the recipe's report, changes both until the error is at most the calibration's `max_error`.
void guard_accuracy(const Trials& trials, const Calibration& calibration, Recipe& recipe, Report& report);

}  // namespace stretto::quantization
