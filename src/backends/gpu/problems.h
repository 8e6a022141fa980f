// What can be said of any problem that a library may be asked to solve.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "backends/gpu/driver.h"

namespace stretto::gpu {

struct Extents {
  DType dtype;
  std::array<int64_t, 4> inputs;  ///< In elements; -1 for one that is absent.
  int64_t output;
  int64_t columns;  ///< The length of the bias.
  /// The usual size of a result, where the inputs are uniform from -1 to 1.
  double magnitude;

  bool has_empty_operand() const { return output == 0 || contains(inputs, 0); }
};

Extents extents_of(const Problem& problem);

/// For warnings, and as a key: no two problems share one.
std::string describe(const Problem& problem);

/// The steps that follow a product, in this order.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  bool activation = false;
};

/// A part of a problem for a library, and the rest for a generated kernel.
struct Division {
  Problem head;
  Epilogue rest;
};

/// The whole problem first, and then with ever less of its epilogue.
std::vector<Division> divisions_of(const Problem& problem);

}  // namespace stretto::gpu
