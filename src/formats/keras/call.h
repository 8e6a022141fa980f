// One call of a layer or operation, as its converter sees it: checked access to arguments, options and weights.
#pragma once

#include <initializer_list>

#include "formats/choices.h"
#include "formats/keras/definitions.h"
#include "ir/builder.h"

namespace stretto::keras {

class Scope;

struct Parameter {
  std::vector<std::string_view> spellings;
  std::string_view fallback;  ///< In JSON; empty for None.
  bool takes_rest = false;
};

std::vector<Parameter> parameters_of(const Definition& definition);
/// "float32", "mixed_float16", or nothing.
std::string policy_name(const Layer& layer);

class Call {
 public:
  /// The tensors among the arguments are Flows.
  Call(Builder& b, Scope& scope, const Layer& layer, const Item::List& positional, const Item& keywords);

  Scope& scope() const { return scope_; }
  const Layer& layer() const { return layer_; }
  const Writer& writer() const;
  bool since(Version version) const { return writer().version >= version; }
  /// The same call's view of a wrapped layer or a cell, without arguments.
  Call of(const Layer& inner) const { return {b_, scope_, inner, {}, {}}; }

  // ---- Arguments and options ----

  /// By the first spelling in the definition. None if it is absent.
  const Item& operator[](std::string_view name) const;
  /// By its position in the definition.
  const Item& at(size_t index) const;
  size_t parameter_count() const { return arguments_.size(); }
  std::string_view parameter_name(size_t index) const { return arguments_.at(index).first; }

  /// What the option's text stands for. The first choice is the default.
  template <typename T>
  T choice(std::string_view name, Choices<T> choices) const {
    return meaning_of((*this)[name].text(choices.begin()->first), choices, [&] { return unknown_choice(name); });
  }
  Error unknown_choice(std::string_view name) const;

  // ---- Tensors ----

  /// The type that a layer computes in: that of its policy, or else of its first input if that is a float.
  DType dtype() const;
  /// A tensor, a constant, or a list of them, which is stacked. Python numbers take `dtype` if one is given.
  Value* tensor(const Item& item, std::optional<DType> dtype = std::nullopt) const;
  /// The argument as a tensor. A layer casts floats to its own type.
  Value* input(size_t index = 0) const { return autocast(tensor(at(index))); }
  /// The same, cast to a float even from integers.
  Value* real_input(size_t index = 0) const { return b_.cast(input(index), dtype()); }
  /// Null if it is None.
  Value* optional(std::string_view name) const;
  /// The tensors in a nested argument. An explicit `mask` argument replaces the masks of the first.
  Flows flows(size_t index = 0) const;
  Value* mask() const { return flows().at(0).mask; }
  /// Sizes: an integer tensor, or a list of integers and scalars.
  Shape sizes(const Item& item) const;
  /// A list's elements, in the one type that NumPy would bring them to. Constants yield to tensors of their kind.
  Values promoted(const Item& list) const;
  /// The same for the first arguments.
  Values operands(size_t count) const;

  // ---- Weights and parts ----

  /// Null if the layer has none of this name. It is in the layer's type unless another is given.
  Value* weight(std::string_view name, std::optional<DType> dtype = std::nullopt) const;
  /// The same, with a check of its shape, in which a size of -1 may be any.
  Value* weight(std::string_view name, const Shape& shape, std::optional<DType> dtype = std::nullopt) const;
  /// Applies the layer's activation, if it has one, with any builder.
  Value* activate(Builder& b, Value* x, std::string_view attribute = "activation") const;
  /// Throws if the layer has none.
  const Layer& part(std::string_view attribute) const;

  // ---- Images ----

  bool channels_first() const;
  /// From the layer's data format, and back.
  Value* to_channels_last(Value* x) const { return channels_first() ? b_.to_channels_last(x) : x; }
  Value* from_channels_last(Value* x) const { return channels_first() ? b_.to_channels_first(x) : x; }

 private:
  Value* autocast(Value* x) const;

  Builder& b_;
  Scope& scope_;
  const Layer& layer_;
  std::vector<std::pair<std::string_view, Item>> arguments_;
  Item masks_;
  std::optional<DType> policy_;
};

/// A tensor as an argument.
inline Item argument(Value* value, Value* mask = nullptr) { return Item(Flow{value, mask}); }

}  // namespace stretto::keras
