// Making positions, and choosing elements by them.
#pragma once

#include "ir/builder.h"

namespace stretto {

/// int64 0, 1, ..., count - 1, shaped to broadcast along `axis` of a tensor of this rank.
Value* positions(Builder& b, const Dim& count, int64_t axis, int64_t rank);
/// start, start + step, ... short of `limit`, from three scalars of one type.
Value* arange(Builder& b, Value* start, Value* limit, Value* step);
/// The indices with those that count from the end of an axis of this size counted from the front.
Value* wrap_indices(Builder& b, Value* indices, const Dim& size);

/// Bools with a new axis of size `depth`, true at each int64 index. An index out of range has none.
Value* one_hot(Builder& b, Value* indices, const Dim& depth, int64_t axis);
/// int64 [rows, columns]: how far each element lies above the main diagonal.
Value* diagonal_offsets(Builder& b, const Dim& rows, const Dim& columns);
/// Zeroes each matrix on one side of the diagonal that the int64 scalar `offset` names.
Value* triangle(Builder& b, Value* x, Value* offset, bool upper);

/// int64 [count, rank]: the positions of the elements that are not 0.
Value* non_zero(Builder& b, Value* x);
/// The slices along the axis for which the bool vector is true.
Value* compress(Builder& b, Value* x, Value* keep, int64_t axis);
/// The position of the first or last greatest or least element, with size 1 along the axis.
Value* arg_extreme(Builder& b, Value* x, int64_t axis, bool largest, bool last = false);
/// Reverses the first `lengths[i]` steps of each sequence i.
Value* reverse_sequences(Builder& b, Value* x, Value* lengths, int64_t batch_axis, int64_t time_axis);

struct Unique {
  Value* values;
  Value* first_positions;  ///< Of each value, in the input.
  Value* inverse;          ///< For each slice of the input, its position among the values.
  Value* counts;
};

/// The distinct slices along the axis, in ascending order or in that of their first appearance.
Unique unique(Builder& b, Value* x, int64_t axis, bool sorted);

}  // namespace stretto
