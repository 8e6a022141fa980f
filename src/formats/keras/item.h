// A Python value in a model's description: what JSON holds, with tensors among its leaves.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace stretto {
class Value;
}

namespace stretto::keras {

/// A tensor of the graph. Its mask is null, or bools over its leading axes that are false for padding.
struct Flow {
  Value* value = nullptr;
  Value* mask = nullptr;
};
using Flows = std::vector<Flow>;

/// A tensor as a description names it: one output of one call of a layer.
struct Reference {
  std::string layer;
  int64_t call = 0;
  int64_t output = 0;

  auto operator<=>(const Reference&) const = default;
};

class Item {
 public:
  using List = std::vector<Item>;
  /// Sorted by key, which is the order in which Keras flattens a dictionary.
  using Entries = std::vector<std::pair<std::string, Item>>;

  /// None.
  Item() = default;
  template <typename T>
    requires(!std::is_same_v<T, Item>)
  explicit Item(T content) : content_(std::move(content)) {}

  /// Reads JSON as Python writes it, with NaN and Infinity.
  static Item parse(std::string_view json);

  /// Null if it is no T.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&content_);
  }
  bool is_none() const { return content_.index() == 0; }
  bool is_number() const { return as<bool>() != nullptr || as<int64_t>() != nullptr || as<double>() != nullptr; }
  bool operator==(std::string_view text) const { return as<std::string>() != nullptr && *as<std::string>() == text; }

  /// None if there is no such entry, or this is no dictionary.
  const Item& operator[](std::string_view key) const;
  /// Empty if this is no dictionary.
  const Entries& entries() const;

  // ---- These throw for another type. None gives the fallback, or throws where there is none. ----

  /// Whole numbers read the same as integers or as floats.
  int64_t integer(std::optional<int64_t> fallback = std::nullopt) const;
  double real(std::optional<double> fallback = std::nullopt) const;
  bool flag(bool fallback = false) const { return integer(fallback ? 1 : 0) != 0; }
  std::string text(std::optional<std::string_view> fallback = std::nullopt) const;
  const List& list() const;
  /// A list of integers. A lone one stands for `count` copies of itself, and None for none.
  Ints integers(size_t count = 1) const;
  /// A name such as "float32".
  DType dtype(std::optional<DType> fallback = std::nullopt) const;

  // ---- Nested lists and dictionaries ----

  /// Whatever is neither, depth first.
  std::vector<const Item*> leaves() const;
  /// A copy in which each outermost part that `replace` gives something for is replaced.
  template <typename Function>
  Item mapped(const Function& replace) const {
    if (std::optional<Item> replaced = replace(*this)) return std::move(*replaced);
    if (as<List>() == nullptr && as<Entries>() == nullptr) return *this;
    List elements;
    Entries pairs;
    if (as<List>() != nullptr) {
      for (const Item& element : list()) elements.push_back(element.mapped(replace));
    }
    for (const auto& [key, value] : entries()) pairs.emplace_back(key, value.mapped(replace));
    return as<List>() != nullptr ? Item(std::move(elements)) : Item(std::move(pairs));
  }

  /// Numbers in lists of equal lengths. By default they are bool, int32 or float32, as Python's types suggest.
  Tensor tensor(std::optional<DType> dtype = std::nullopt) const;

 private:
  Error mismatch(std::string_view wanted) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, List, Entries, Tensor, Reference, Flow> content_;
};

}  // namespace stretto::keras
