// The values that PyTorch's operators take and give.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "formats/torch/aten/tensor_ref.h"

namespace stretto::torch {

class Item;
using Items = std::vector<Item>;

struct None {};

/// A bool, int or float that only a run can tell: one from data, or a bool or a float that follows from sizes.
struct Deferred {
  TensorRef value;  ///< A bool, int64 or float64 scalar that nothing writes to.
};

/// A complex tensor.
struct Complex {
  TensorRef parts;  ///< Its last axis holds the real and the imaginary part.
};

/// Which device a model names makes no difference.
struct Device {};

/// Copies of a list or a dict share their elements, as in Python.
struct List {
  std::shared_ptr<Items> items;
};
struct Dict {
  std::shared_ptr<std::vector<std::pair<Item, Item>>> entries;  ///< In the order of their insertion.
};
struct Tuple {
  std::shared_ptr<const Items> items;
  std::shared_ptr<const std::vector<std::string>> fields;  ///< Null but for a named tuple.
};

/// The base of whatever else an interpreter needs as a value: modules, functions, ranges.
class Object {
 public:
  virtual ~Object() = default;
};
using ObjectRef = std::shared_ptr<Object>;

/// An int is a Dim. So is a dtype, by its number in c10::ScalarType, and a layout or a memory format.
/// No item holds a value of a graph, so one stays valid inside the branches and loops that follow it.
class Item {
 public:
  using Variant = std::variant<None, bool, Dim, double, Deferred, std::string, TensorRef, Complex, Device, List, Tuple,
                               Dict, ObjectRef>;

  Item() = default;
  // NOLINTBEGIN(google-explicit-constructor): each of these is an item.
  Item(None none) : value_(none) {}
  Item(std::same_as<bool> auto flag) : value_(flag) {}
  Item(std::signed_integral auto integer) : value_(Dim(integer)) {}
  Item(Dim integer) : value_(std::move(integer)) {}
  Item(double real) : value_(real) {}
  Item(Deferred number) : value_(std::move(number)) {}
  Item(std::string text) : value_(std::move(text)) {}
  Item(TensorRef tensor) : value_(std::move(tensor)) {}
  Item(Complex tensor) : value_(std::move(tensor)) {}
  Item(Device device) : value_(device) {}
  Item(List list) : value_(std::move(list)) {}
  Item(Tuple tuple) : value_(std::move(tuple)) {}
  Item(Dict dict) : value_(std::move(dict)) {}
  Item(ObjectRef object) : value_(std::move(object)) {}
  // NOLINTEND(google-explicit-constructor)
  Item(const Item& other);
  Item(Item&& other) noexcept;
  Item& operator=(const Item& other);
  Item& operator=(Item&& other) noexcept;
  ~Item();

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// Null unless it is a T.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }
  const Variant& variant() const { return value_; }

  /// The elements of a list or a tuple; null for anything else.
  const Items* elements() const;
  /// For a number, known or deferred: bool, int64 or float64.
  std::optional<DType> number_type() const;

 private:
  Variant value_;
};

Item make_list(Items items);
Item make_tuple(Items items);
/// A list of ints.
Item size_list(const Shape& sizes);

/// The number that a one-element value holds. It is deferred only where it is neither a constant nor an int that
/// follows from sizes.
Item make_number(Memory& memory, Value* value);
/// A number, or a tensor of one element, as a scalar of that type.
Value* to_scalar(Memory& memory, const Item& number, DType dtype);
/// An int or a bool, or such a tensor of one element. One from data becomes a symbol that a run binds.
Dim to_dim(Memory& memory, const Item& number);

/// The type with that number in c10::ScalarType. Throws for one that tensors here cannot have.
DType dtype_from_code(int64_t code);
int64_t dtype_code(DType dtype);

/// Its type in Python's words, for messages: "int", "Tensor", "list".
std::string describe(const Item& item);

}  // namespace stretto::torch
