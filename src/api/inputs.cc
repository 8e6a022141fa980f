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

}  // namespace

std::vector<const Tensor*> order_inputs(const std::vector<Port>& ports, std::span<const char* const> names,
                                        std::vector<const Tensor*> tensors) {
  if (names.empty()) {
    if (tensors.size() == ports.size()) return tensors;
    throw bad_input("the model takes {} ({}), but got {}", plural(std::ssize(ports), "input"), names_of(ports),
                    tensors.size());
  }
  std::vector<const Tensor*> ordered(ports.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const auto port = std::ranges::find(ports, std::string_view(names[i]), &Port::name);
    if (port == ports.end())
      throw bad_input("the model has no input {}; its inputs are {}", quote(names[i]), names_of(ports));
    if (std::exchange(ordered[port - ports.begin()], tensors[i]) != nullptr) {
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
    if (tensor.dtype() == port.dtype && (!port.shape || fits(*port.shape, tensor.shape()))) continue;
    throw bad_input("input {}: expected {}, got {}{}", quote(port.name),
                    port.shape ? describe(Type{port.dtype, *port.shape}) : std::string(name(port.dtype)),
                    describe(tensor), port.shape ? hint(*port.shape, tensor.shape()) : "");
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

std::optional<std::vector<Type>> declared_types(const std::vector<Port>& ports) {
  std::vector<Type> types;
  for (const Port& port : ports) {
    if (!port.shape) return std::nullopt;
    types.push_back({port.dtype, *port.shape});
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
    Shape& shape = types.emplace_back(Type{ports[i].dtype, {}}).shape;
    for (const int64_t size : tensors[i]->shape()) {
      const size_t axis = shape.size();
      shape.push_back(own_symbol(ports[i], axis));
      if (!declared) continue;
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
