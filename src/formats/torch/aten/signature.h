// The signatures in the table of operators, and how arguments are matched to them.
//
// They read as PyTorch's own: "add|plus(Tensor self, int[2]? size=None, str mode='near')". The differences:
//   - Several names may share one. A name without a namespace is in aten.
//   - No parameter is keyword-only, since old files give all by position. `self` and `input` are one name.
//   - `Operand` is a tensor or a number, `Complex` a complex tensor, `Signal` any tensor, and `Any` anything.
//   - `Options` stands for the optional dtype, layout, device, pin_memory, memory_format and requires_grad.
//   - `...` takes whatever is left.
#pragma once

#include "formats/torch/aten/dispatch.h"

namespace stretto::torch {

struct Parameter {
  enum class Kind { kTensor, kOperand, kComplex, kSignal, kScalar, kInt, kFloat, kBool, kString, kDevice, kAny };

  Kind kind = Kind::kAny;
  bool is_optional = false;
  bool is_list = false;
  bool has_optional_elements = false;
  int64_t length = 0;  ///< Above 0, one element, in a list or not, stands for so many.
  std::string_view name;
  std::optional<Item> fallback;
};

struct Signature {
  std::vector<std::string> names;
  std::vector<Parameter> parameters;
  bool is_variadic = false;
};

/// The text must outlive the result.
Signature parse_signature(std::string_view text);

/// One item for each parameter, if the arguments suit. `converting` also lets numbers, bools and tensors without axes
/// stand for one another.
std::optional<Items> bind_arguments(const Signature& signature, const Arguments& arguments, bool converting);

}  // namespace stretto::torch
