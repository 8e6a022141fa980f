#include "api/inputs.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stretto {
namespace {

std::string names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names.empty() ? "none" : quote_all(names);
}

bool fits(const Shape& shape, IntSpan sizes) {
  return std::ranges::equal(shape, sizes,
                            [](const Dim& dim, int64_t size) { return !dim.is_constant() || dim == size; });
}

Dim own_symbol(const Port& port, size_t axis) { return Dim::symbol(fmt::format("{}[{}]", port.name, axis)); }

std::string_view without_index(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

size_t find_input(const std::vector<Port>& ports, std::string_view name, const ErrorMaker& error) {
  auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) {
    port = std::ranges::find(ports, without_index(name), [](const Port& other) { return without_index(other.name); });
  }
  if (port == ports.end()) throw error("the model has no input {}; its inputs are {}", quote(name), names_of(ports));
  return port - ports.begin();
}

std::string describe_expected(const Port& port) {
  if (!port.shape) return std::string(name(port.dtype));
  return port.typed ? describe(Type{port.dtype, *port.shape}) : "the shape " + to_string(*port.shape);
}

/// Names the usual mistakes.
std::string_view hint(const Shape& expected, Ints sizes) {
  if (fits(expected, sizes)) return "";
  const bool lacks_batch = sizes.size() + 1 == expected.size();
  if (lacks_batch) sizes.insert(sizes.begin(), 1);
  if (lacks_batch && fits(expected, sizes)) return "; it seems to lack the batch axis";
  if (sizes.size() < 3 || sizes.size() != expected.size()) return "";

  Ints moved = sizes;
  std::rotate(moved.begin() + 1, moved.end() - 1, moved.end());
  if (fits(expected, moved)) return "; it looks channels-last";
  moved = sizes;
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  if (fits(expected, moved)) return "; it looks channels-first";
  if (expected[0].is_constant()) sizes[0] = expected[0].value();
  return fits(expected, sizes) ? "; the model was exported for a fixed batch" : "";
}

/// Channels in the wrong place are a mistake even where the declared sizes do not bind.
bool takes(const Port& port, const Ints& sizes) {
  if (!port.shape || fits(*port.shape, sizes)) return true;
  return !port.fixed && port.shape->size() == sizes.size() &&
         hint(*port.shape, sizes).find("channels") == std::string_view::npos;
}

}  // namespace

bool has_fixed_shape(const Port& port) { return port.shape && is_static(*port.shape); }

std::vector<const Tensor*> order_inputs(const std::vector<Port>& ports, std::span<const char* const> names,
                                        std::vector<const Tensor*> tensors) {
  if (names.empty()) {
    if (tensors.size() == ports.size()) return tensors;
    throw bad_input("the model takes {} ({}), but got {}", plural(std::ssize(ports), "input"), names_of(ports),
                    tensors.size());
  }
  std::vector<const Tensor*> ordered(ports.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::exchange(ordered[find_input(ports, names[i], bad_input)], tensors[i]) != nullptr) {
      throw bad_input("input {} is given twice", quote(names[i]));
    }
  }
  if (const auto missing = std::ranges::find(ordered, nullptr); missing != ordered.end()) {
    throw bad_input("input {} is missing; the model's inputs are {}", quote(ports[missing - ordered.begin()].name),
                    names_of(ports));
  }
  return ordered;
}

void check_inputs(const std::vector<Port>& ports, std::span<const Tensor* const> tensors) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const Tensor& tensor = *tensors[i];
    if ((tensor.dtype() == port.dtype || !port.typed) && takes(port, tensor.shape())) continue;
    throw bad_input("input {}: expected {}, got {}{}", quote(port.name), describe_expected(port), describe(tensor),
                    port.shape ? hint(*port.shape, tensor.shape()) : "");
  }
}

std::string describe_size_conflict(const std::vector<Port>& ports, std::span<const Tensor* const> tensors) {
  std::map<std::string_view, std::pair<int64_t, std::string_view>> seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Shape>& shape = ports[i].shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      const std::string* symbol = (*shape)[axis].symbol_name();
      if (symbol == nullptr) continue;
      const int64_t size = tensors[i]->shape()[axis];
      const auto [first_size, first_input] = seen.try_emplace(*symbol, size, ports[i].name).first->second;
      if (first_size != size) {
        return fmt::format("the size {} is {} in input {}, but {} in input {}", quote(*symbol), first_size,
                           quote(first_input), size, quote(ports[i].name));
      }
    }
  }
  return "";
}

std::vector<Tensor> typical_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Ints, std::less<>>& typical) {
  std::vector<Tensor> tensors(ports.size());
  for (const auto& [input, sizes] : typical) {
    const size_t index = find_input(ports, input, invalid_argument);
    const Port& port = ports[index];
    if (!takes(port, sizes)) {
      throw invalid_argument("the typical shape {} does not fit input {}, which is {}", to_string(sizes), quote(input),
                             to_string(*port.shape));
    }
    tensors[index] = Tensor::zeros(port.dtype, sizes);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (tensors[i]) continue;
    if (!has_fixed_shape(ports[i])) {
      throw invalid_argument("input {} has free sizes, so planning ahead and tuning need a typical shape for it",
                             quote(ports[i].name));
    }
    tensors[i] = Tensor::zeros(ports[i].dtype, to_ints(*ports[i].shape));
  }
  return tensors;
}

std::optional<std::vector<Type>> declared_types(const std::vector<Port>& inputs,
                                                const std::vector<Variable>& variables) {
  std::vector<Type> types;
  for (const Port& port : inputs) {
    if (!port.shape) return std::nullopt;
    types.push_back({port.dtype, *port.shape});
  }
  for (const Variable& variable : variables) {
    const Tensor* initial = &variable.initial;
    types.push_back(types_for({variable.port}, {&initial, 1}).front());
  }
  return types;
}

std::vector<Type> without_shared_names(const std::vector<Port>& ports, std::vector<Type> types) {
  SymbolSet seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t axis = 0; axis < types[i].shape.size(); ++axis) {
      Dim& size = types[i].shape[axis];
      if (size.symbol_name() != nullptr && !seen.insert(*size.symbol_name()).second) size = own_symbol(ports[i], axis);
    }
  }
  return types;
}

std::vector<Type> types_for(const std::vector<Port>& ports, std::span<const Tensor* const> tensors) {
  // Axes that share a name and a value keep sharing a symbol, since fusions need to know that they are equal.
  std::map<std::string_view, std::map<int64_t, Dim>> symbols;
  std::vector<Type> types;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Shape>& declared = ports[i].shape;
    // A run may leave a variable with any shape.
    const bool as_declared = declared && fits(*declared, tensors[i]->shape());
    Shape& shape = types.emplace_back(Type{tensors[i]->dtype(), {}}).shape;
    for (const int64_t size : tensors[i]->shape()) {
      const size_t axis = shape.size();
      shape.push_back(own_symbol(ports[i], axis));
      if (!as_declared) continue;
      const Dim& named = (*declared)[axis];
      if (named.symbol_name() == nullptr) {
        shape.back() = named;
      } else {
        std::map<int64_t, Dim>& by_value = symbols[*named.symbol_name()];
        shape.back() = by_value.try_emplace(size, by_value.empty() ? named : shape.back()).first->second;
      }
    }
  }
  return types;
}

}  // namespace stretto
