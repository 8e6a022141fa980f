// What flows along the edges of a TensorFlow graph: mostly tensors, but also complex ones, lists and handles.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/builder.h"
#include "ir/composites/control_flow.h"

namespace stretto::tensorflow {

struct Stored;

/// A value that nothing may compute with.
struct Opaque {
  std::string_view what = "nothing";
};

struct Complex {
  Value* real;
  Value* imaginary;
};

/// A variable or a table. A reference, as TensorFlow 1 has, is read by whichever operation takes it as a tensor.
struct Handle {
  const Stored* stored;
  bool is_reference;
};

/// A TensorList, or the flow of a TensorArray, held as one tensor. Elements that were never written are zeros.
struct TensorList {
  DType dtype = DType::kF32;
  /// The elements' sizes. Before any is written, -1 is a size that is not known; afterwards, one that varies.
  std::optional<Shape> element;
  Dim reserved;              ///< The length, before any element is written.
  bool grows = false;        ///< Whether writing past the end lengthens it.
  Value* stacked = nullptr;  ///< [length, sizes...], padded along the axes that vary. Null before any is written.
  Value* sizes = nullptr;    ///< int64 [length, rank]: each element's own. Null unless some vary.

  Dim length() const { return stacked != nullptr ? stacked->size(0) : reserved; }
};

using Item = std::variant<Opaque, Value*, Complex, Handle, TensorList>;

/// The results of an operation. Most have one tensor.
struct Items : std::vector<Item> {
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor): so that a converter can return what it has.
  Items(Value* tensor) : vector{tensor} {}
  Items(const Values& tensors) : vector(tensors.begin(), tensors.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// `what` names the item in the error.
Value* expect_tensor(const Item& item, std::string_view what);

/// The tensors that the items are made of.
Values tensors_in(Items items);
/// The reverse: the items, made of other tensors.
Items with_tensors(Items items, std::span<Value* const> tensors);
/// The items inside a subgraph. An empty `capture` stands for a branch that is inlined.
Items capture_items(const Items& items, const Capture& capture);

}  // namespace stretto::tensorflow
