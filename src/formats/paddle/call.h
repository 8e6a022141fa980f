// One operation, as its converter sees it: checked access to its arguments.
//
// What is an attribute in one version of Paddle is a tensor in another, and may have another name. So a key lists
// names, as in "ShapeTensor|Shape|shape", and stands for the first under which the operation has an input or an
// attribute that is not an empty list.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "formats/choices.h"
#include "formats/paddle/item.h"
#include "formats/paddle/program.h"
#include "ir/builder.h"

namespace stretto::paddle {

class Scope;

using Key = std::string_view;

class Call {
 public:
  Call(Scope& scope, const Operation& operation) : scope_(scope), operation_(operation) {}

  Scope& scope() const { return scope_; }
  const Operation& operation() const { return operation_; }
  const std::string& kind() const { return operation_.kind; }
  bool is_legacy() const;

  bool has(Key key) const;

  // ---- Inputs ----

  /// Throws if it is absent or no tensor.
  Value* input(Key key) const;
  /// Null if it is absent.
  Value* optional(Key key) const;
  /// The tensors of a slot that has several, of which there is at least one.
  Values inputs(Key key) const;
  /// Nothing if it is absent.
  Item item(Key key) const;
  /// The offsets of the input's sequences, int64 [sequences + 1]. Throws if it has no LoD.
  Value* lod(Key key) const;

  // ---- Arguments that may stay unknown until a run ----

  /// Numbers from a list, a tensor or several tensors, as a vector of this type. Empty if it is absent.
  Value* vector(Key key, DType dtype = DType::kI64) const;
  /// The same as Dims. `natural` has the run check that none is negative.
  Shape sizes(Key key, bool natural = false) const;
  /// One number, as a scalar of this type.
  Value* scalar(Key key, DType dtype, std::optional<double> fallback = std::nullopt) const;

  // ---- Arguments that must be known now. One without a fallback is required. ----

  int64_t integer(Key key, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(Key key, bool fallback = false) const { return integer(key, fallback ? 1 : 0) != 0; }
  float real(Key key, std::optional<float> fallback = std::nullopt) const;
  std::string text(Key key, std::optional<std::string_view> fallback = std::nullopt) const;
  /// These are empty if it is absent.
  Ints integers(Key key) const;
  std::vector<float> reals(Key key) const;
  /// All the numbers, in the type in which they are stored.
  Tensor constant(Key key) const;
  /// An element type. Paddle's "undefined" counts as absent.
  DType dtype(Key key, std::optional<DType> fallback = std::nullopt) const;

  /// What the attribute's text stands for. The first option is the default.
  template <typename T>
  T choice(Key key, Choices<T> choices) const {
    return meaning_of(text(key, choices.begin()->first), choices, [&] { return unknown_choice(key); });
  }

  // ---- Results, by their slot's name in the table ----

  /// Whether anything reads the result.
  bool wants(std::string_view slot) const;
  /// What the file says of the first result, where Paddle's versions disagree on it.
  const Declaration& declared_result() const;

 private:
  /// At most one is set.
  struct Argument {
    const Names* variables = nullptr;
    const Attribute* attribute = nullptr;
  };

  Argument find(Key key) const;
  Error unknown_choice(Key key) const;

  Scope& scope_;
  const Operation& operation_;
};

}  // namespace stretto::paddle
