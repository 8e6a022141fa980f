// What copies of strings count towards the limit on a machine's steps.
#pragma once

#include "formats/torch/aten/item.h"

namespace stretto::torch::script {

/// Beyond the step that any value takes. A copy of a string has characters of its own; all else that is large is
/// shared.
inline size_t copy_cost(const Item& item) {
  const auto* string = item.as<std::string>();
  return string != nullptr ? string->size() / sizeof(Item) : 0;
}

/// The steps for a copy of them all.
inline size_t copy_cost(const Items& items) {
  size_t steps = items.size();
  for (const Item& item : items) steps += copy_cost(item);
  return steps;
}

}  // namespace stretto::torch::script
