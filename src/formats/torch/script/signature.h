// How a method's nested arguments and results map to flat, named inputs and outputs.
//
// A name is a path: "hx.0" for the first of the tuple `hx`, "batch.image" for an entry of a dict or a named tuple.
#pragma once

#include "formats/model.h"
#include "formats/torch/script/module.h"

namespace stretto::torch::script {

struct Input {
  enum class Kind { kTensor, kNumber, kNumbers };  ///< A list of numbers is one vector.

  std::string name;
  Kind kind;
  DType dtype;  ///< For a tensor, only a guess.
};

/// The arguments for a method of the root. `make` is called for each input, depth first. A parameter with a default is
/// an input only where the options name it. They, the traced example or the code tell what a list or a dict holds.
Items make_arguments(Module& module, const Archive& archive, const Function& method, const ImportOptions& options,
                     const std::function<Item(const Input&)>& make);

struct Output {
  std::string name;
  Item value;  ///< Anything but None and the containers that are flattened; a list only if of numbers.
  const Expression* type;
};

/// Depth first. A name that does not begin with a key or a field begins with "output".
/// Throws Undecided where a survey cannot tell how many there are.
std::vector<Output> flatten_result(Module& module, const Item& result, const Expression& type);

/// int64, float64 or bool for a number's type, and for the type of a list of numbers.
std::optional<DType> number_type_of(const Expression& type);

}  // namespace stretto::torch::script
