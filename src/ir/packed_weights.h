// Constant weights in a back end's own layout, on their way to or from an engine file.
#pragma once

#include <string>

#include "base/tensor.h"

namespace stretto {

struct PackedWeights {
  Tensor source;       ///< The constant, whose elements the graph shares.
  std::string layout;  ///< With the source, decides every packed byte, within one build of the library.
  Blob packed;
};

}  // namespace stretto
