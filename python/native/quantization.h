// Calibration, with batches and progress that go through Python callables.
#pragma once

#include "values.h"

namespace stretto::python {

void define_quantization(nb::module_& module);

}  // namespace stretto::python
