// Building a graph for particular inputs, where one graph cannot serve them all.
//
// Ranks and most attributes are fixed in a graph. A few models choose them at run time: an axis that is an input, or
// branches of different rank. Such a model is built from an example of its inputs, and the graph is reused for all
// inputs that meet the assumptions made on the way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "ir/dim.h"

namespace stretto {

/// What a graph takes for granted about its inputs, beyond their types.
struct Assumptions {
  struct Size {
    Dim formula;
    int64_t value;
  };
  std::vector<Size> sizes;
  std::map<std::string, Tensor, std::less<>> inputs;  ///< The exact values of some inputs, by name.
};

/// Shared by the builders of a graph and of all its subgraphs.
struct Specialization {
  /// The example inputs by name; empty where there is no example.
  std::map<std::string, Tensor, std::less<>> example;
  /// The example's values for the symbols in the inputs' shapes.
  Bindings bindings;
  Assumptions assumptions;
  /// Numbers the symbols that nodes define.
  int64_t symbols_made = 0;
};

/// Thrown where a build needs an example and has none. It is no Error, so that nothing on the way up mistakes it for
/// a fault in the model.
class NeedsExample : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stretto
