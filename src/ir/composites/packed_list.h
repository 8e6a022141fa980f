// A list of tensors whose length is known only at run time, held in two ordinary tensors.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// The tensors share a type and a rank. Positions are int64 scalars, and may count from the end.
struct PackedList {
  Value* elements = nullptr;  ///< [total]: the tensors, flattened and joined.
  Value* shapes = nullptr;    ///< int64 [length, rank].

  const Dim& length() const { return shapes->size(0); }
  int64_t rank() const { return shapes->size(1).value(); }
};

PackedList empty_list(Builder& b, DType dtype, int64_t rank);
/// There is at least one tensor.
PackedList pack_list(Builder& b, const Values& tensors);

Value* list_at(Builder& b, const PackedList& list, Value* position);
/// A null position is the end.
PackedList list_insert(Builder& b, const PackedList& list, Value* tensor, Value* position);
PackedList list_erase(Builder& b, const PackedList& list, Value* position);

/// Joins the tensors along one of their axes, or along a new one.
Value* list_concat(Builder& b, const PackedList& list, int64_t axis);
Value* list_stack(Builder& b, const PackedList& list, int64_t axis);
/// The reverse: parts of the lengths in an int64 vector, or the slices along an axis, which they lose.
PackedList split_to_list(Builder& b, Value* x, int64_t axis, Value* lengths);
PackedList unstack_to_list(Builder& b, Value* x, int64_t axis);

}  // namespace stretto
