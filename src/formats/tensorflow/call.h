// One operation, as its converter sees it: checked access to inputs and attributes.
#pragma once

#include <initializer_list>

#include "base/error.h"
#include "formats/choices.h"
#include "formats/tensorflow/body.h"
#include "formats/tensorflow/item.h"

namespace stretto::tensorflow {

class Scope;

class Call {
 public:
  /// `scope` is null outside a graph, where only operators without state apply.
  Call(Builder& b, const Operation& operation, Items inputs, Scope* scope)
      : b_(b), operation_(operation), inputs_(std::move(inputs)), scope_(scope) {}

  const Operation& operation() const { return operation_; }
  const std::string& kind() const { return operation_.kind; }
  Scope& scope() const { return *scope_; }

  // ---- Inputs. Each throws for one that is absent or of another kind. ----

  const Items& items() const { return inputs_; }
  size_t input_count() const { return inputs_.size(); }
  const Item& item(size_t index) const;
  Value* input(size_t index) const;
  /// From `first` up to `last`, or to the end. There is at least one.
  Values inputs(size_t first = 0, size_t last = kNone) const;
  /// One that must have this rank.
  Value* input(size_t index, int64_t rank) const;
  /// One that must have one element, as a scalar.
  Value* scalar(size_t index) const;
  /// Integers, in a type that can index.
  Value* indices(size_t index) const;

  /// Integers as Dims. `natural` has the run check that none is negative.
  Shape sizes(size_t index, bool natural = true) const;
  Dim size(size_t index, bool natural = true) const;
  /// Integers that must be known while the graph is built, such as axes.
  Ints fixed_integers(size_t index) const;
  int64_t fixed_integer(size_t index) const;

  // ---- Attributes. One without a fallback is required. Whole numbers read the same as integers or as floats. ----

  bool has(std::string_view name) const { return operation_.attribute(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string text(std::string_view name, std::optional<std::string_view> fallback = std::nullopt) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt) const;
  /// These are empty where the attribute is absent.
  Ints integers(std::string_view name) const { return attribute(name).integers; }
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const { return attribute(name).strings; }
  DeclaredShape shape(std::string_view name) const;

  /// What the attribute's text stands for. The first option is the default.
  template <typename T>
  T choice(std::string_view name, Choices<T> choices) const {
    return meaning_of(text(name, choices.begin()->first), choices, [&] { return unknown_choice(name); });
  }

  // ---- The attribute data_format ----

  bool is_channels_first() const;
  /// From the operator's layout to the graph's, and back.
  Value* to_channels_last(Value* x) const { return is_channels_first() ? b_.to_channels_last(x) : x; }
  Value* to_own_layout(Value* x) const { return is_channels_first() ? b_.to_channels_first(x) : x; }

 private:
  const Attribute& attribute(std::string_view name) const;
  Error unknown_choice(std::string_view name) const;

  Builder& b_;
  const Operation& operation_;
  Items inputs_;
  Scope* scope_;
};

}  // namespace stretto::tensorflow
