// One call of an operator, as its converter sees it: the arguments, read by position or by name.
#pragma once

#include <initializer_list>

#include "base/error.h"
#include "formats/choices.h"
#include "formats/torch/aten/signature.h"

namespace stretto::torch {

/// A parameter. A name that the signature lacks reads as None, so that one converter can serve several.
struct Key {
  // NOLINTBEGIN(google-explicit-constructor): a key is written as a plain position or name.
  Key(int at) : position(at) {}
  Key(const char* called) : name(called) {}
  // NOLINTEND(google-explicit-constructor)

  int position = -1;
  std::string_view name;
};

class Call {
 public:
  Call(Memory& memory, std::string_view name, const Signature& signature, const Arguments& arguments, Items bound)
      : memory_(memory), name_(name), signature_(signature), arguments_(arguments), bound_(std::move(bound)) {}

  Memory& memory() const { return memory_; }
  /// "aten::add".
  std::string_view name() const { return name_; }
  /// As they were given.
  const Arguments& arguments() const { return arguments_; }

  /// How many parameters there are.
  int count() const { return static_cast<int>(bound_.size()); }
  const Item& item(Key key) const;
  bool has(Key key) const { return !item(key).is<None>(); }

  TensorRef tensor(Key key) const;
  Value* value(Key key) const { return memory_.read(tensor(key)); }
  /// Null for None.
  Value* optional(Key key) const { return has(key) ? value(key) : nullptr; }
  /// A tensor or a number in that type. Null for None.
  Value* operand(Key key, DType dtype) const;
  /// A list of tensors, with null for None.
  Values values(Key key) const;

  Dim size(Key key) const { return to_dim(memory_, item(key)); }
  /// Empty for None.
  Shape sizes(Key key) const;

  // These must be known when the graph is built. Where they depend on the inputs, the graph assumes their values.
  int64_t integer(Key key) const;
  Ints integers(Key key) const;
  double real(Key key) const { return real(item(key), key); }
  std::vector<double> reals(Key key) const;
  /// False for None.
  bool flag(Key key) const { return has(key) && real(key) != 0; }
  /// Counted from the front. As in PyTorch, a tensor without axes is taken to have one.
  int64_t axis(Key key, int64_t rank) const { return normalize_axis(integer(key), std::max<int64_t>(rank, 1)); }
  /// The argument "dtype".
  DType dtype_or(DType otherwise) const { return has("dtype") ? dtype_from_code(integer("dtype")) : otherwise; }
  const std::string& text(Key key) const;

  template <typename T>
  T choice(Key key, Choices<T> choices) const {
    return meaning_of(text(key), choices, [&] { return unknown_choice(key); });
  }

  /// Calls another operator of the table.
  Item apply(std::string_view name, Items positional) const;

 private:
  std::string_view name_of(Key key) const;
  const Items& list(Key key) const;
  double real(const Item& number, Key key) const;
  Error unknown_choice(Key key) const;

  Memory& memory_;
  std::string_view name_;
  const Signature& signature_;
  const Arguments& arguments_;
  Items bound_;
};

/// What a converter returns. A value becomes a tensor with a storage of its own, and several a tuple, with None for
/// null.
struct Result {
  // NOLINTBEGIN(google-explicit-constructor): converters return any of these as it is.
  Result(Value* value) : values{value} {}
  Result(Values several) : values(std::move(several)) {}
  Result(Item any) : item(std::move(any)) {}
  Result(TensorRef tensor) : item(std::move(tensor)) {}
  // NOLINTEND(google-explicit-constructor)

  Values values;
  Item item;
};

}  // namespace stretto::torch
