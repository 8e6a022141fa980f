// Custom operators that are written in Python.
#pragma once

#include "values.h"

namespace stretto::python {

// The Python engine owns `adapter`: a reference held here would hide cycles from the garbage collector.
Operator to_operator(nb::handle adapter);

}  // namespace stretto::python
