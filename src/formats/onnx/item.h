// What a name in an ONNX graph can stand for. Only tensors exist at run time; the rest ends in the importer.
#pragma once

#include <variant>
#include <vector>

#include "ir/graph.h"

namespace stretto::onnx {

/// A sequence whose length is known while the graph is built.
struct List {
  DType dtype = DType::kF32;
  Values tensors;
};

/// A sequence of any length, of tensors of one rank.
struct PackedList {
  Value* elements = nullptr;  ///< [total]: the tensors, flattened and joined.
  Value* shapes = nullptr;    ///< int64 [length, rank].
};

/// An absent input, or an optional without a value. An optional with a value is that value.
struct Nothing {};

using Item = std::variant<Nothing, Value*, List, PackedList>;

/// The inputs or outputs of a node or a graph.
struct Items : std::vector<Item> {
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor): most operators just return a tensor.
  Items(Value* tensor) : vector{tensor} {}
  Items(const Values& tensors) : vector(tensors.begin(), tensors.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// Throws for anything else. `what` names the item in the error.
Value* expect_tensor(const Item& item, std::string_view what);

}  // namespace stretto::onnx
