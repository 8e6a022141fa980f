// What a name in an ONNX graph can stand for. Only tensors exist at run time; the rest ends in the importer.
#pragma once

#include <variant>
#include <vector>

#include "ir/composites/control_flow.h"
#include "ir/composites/packed_list.h"

namespace stretto::onnx {

/// A sequence whose length is known while the graph is built.
struct List {
  DType dtype = DType::kF32;
  Values tensors;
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

/// The item as a subgraph sees it.
Item capture_item(Item item, const Capture& capture);

/// A sequence in the form that can pass through a branch or a loop. An empty one is given this rank.
PackedList as_packed(Builder& b, const Item& sequence, int64_t rank_if_empty = 0);

// A position is an int64 scalar that may count from the end. A null one is the end.
Value* element_at(Builder& b, const Item& sequence, Value* position);
Item with_element(Builder& b, Item sequence, Value* tensor, Value* position);
Item without_element(Builder& b, Item sequence, Value* position);

}  // namespace stretto::onnx
