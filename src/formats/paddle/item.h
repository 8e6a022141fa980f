// What a variable of a Paddle program can hold. Only tensors exist at run time; the rest ends in the importer.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ir/composites/control_flow.h"
#include "ir/composites/packed_list.h"

namespace stretto::paddle {

/// What a variable holds before it is assigned.
struct Nothing {};

/// A tensor, whose rows a LoD ("level of detail") may divide into sequences.
struct Dense {
  // NOLINTNEXTLINE(google-explicit-constructor): most tensors have no LoD.
  Dense(Value* tensor, Value* offsets = nullptr) : value(tensor), lod(offsets) {}

  Value* value;
  Value* lod;  ///< int64 [sequences + 1]: the row at which each starts, and then the number of rows.
};

/// A tensor array. It is packed once its length is known only at run time.
struct Array {
  Values tensors;
  std::optional<PackedList> packed;
};

/// `Values` are the several tensors of one slot, such as the parts of a split.
using Item = std::variant<Nothing, Dense, Values, Array>;

/// The results of an operation: one for each slot.
struct Items : std::vector<Item> {
  using vector::vector;
  // NOLINTNEXTLINE(google-explicit-constructor): most operators just return a tensor.
  Items(Value* tensor) : vector{Dense(tensor)} {}
};

/// Throws for anything else. `what` names the item in the error.
Value* expect_tensor(const Item& item, std::string_view what);

/// The item as a subgraph sees it.
Item capture_item(Item item, const Capture& capture);

}  // namespace stretto::paddle
