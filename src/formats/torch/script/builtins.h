// The operators on lists, tuples, dicts and strings, and the others that involve no tensor and no arithmetic.
#pragma once

#include <span>

#include "formats/torch/script/machine.h"

namespace stretto::torch::script {

struct Builtin {
  std::string_view name;
  size_t arguments;  ///< The fewest that it takes.
  Item (*function)(Machine& m, const Items& arguments);
  bool edits = false;  ///< It changes its first argument.
};

/// By the name and by the type of the first argument. Null leaves the call to the table of ATen operators.
const Builtin* find_builtin(std::string_view name, const Items& arguments);
bool is_builtin(std::string_view name);

std::span<const Builtin> sequence_builtins();
std::span<const Builtin> dict_builtins();
std::span<const Builtin> string_builtins();
/// For any first argument, or none.
std::span<const Builtin> general_builtins();

/// Python's `==`, as a bool that may not be known yet.
Item equal(Machine& m, const Item& a, const Item& b);
Item are_equal(Machine& m, const Items& pair);
Item not_equal(Machine& m, const Items& pair);

/// The first element of a list, if it is a T that stands for several.
template <typename T>
const T* leading(const Item& list) {
  const Items* items = list.elements();
  return items != nullptr && !items->empty() ? as_object<T>(items->front()) : nullptr;
}
/// The elements of a list or a tuple, each for itself.
Items elements(Machine& m, const Item& sequence);
/// The positions that `[start:end:step]` picks among `size`, given as the arguments from the second on.
Ints slice_positions(Machine& m, const Items& arguments, size_t size);
/// An index that may count from the end.
size_t position(Machine& m, const Item& index, size_t size);

const Entries& entries(Machine& m, const Item& dict);
/// Null where the dict lacks the key.
const Item* find_entry(Machine& m, const Item& dict, const Item& key);
void set_entry(Machine& m, const Item& dict, const Item& key, Item value);

/// The characters of a string or a Message.
std::string text(Machine& m, const Item& string);
/// Any value as text for an error. What is not known is shown as such, and nothing is assumed for a later run.
std::string display(Machine& m, const Item& value);

}  // namespace stretto::torch::script
