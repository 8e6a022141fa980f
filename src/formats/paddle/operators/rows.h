// Sequences that lie one after another in the rows of a tensor, as a LoD describes them.
#pragma once

#include "ir/builder.h"

namespace stretto::paddle {

/// int64 [rows]: the part that each row lies in, for parts that end before the rows in the int64 vector `ends`.
Value* owners_of_rows(Builder& b, Value* ends, const Dim& rows);

/// The LoD of sequences of these lengths.
Value* offsets_of(Builder& b, Value* lengths);

class Sequences {
 public:
  Sequences(Builder& b, Value* lod, const Dim& rows);

  const Dim& count() const { return lengths_->size(0); }
  /// int64 [count].
  Value* starts() const { return starts_; }
  Value* lengths() const { return lengths_; }
  /// int64 [rows]: each row's sequence, and its position there.
  Value* owners() const { return owners_; }
  Value* steps() const { return steps_; }

  /// The greatest length, which a run has to read.
  Dim longest() const;
  /// [rows, ...] -> [count, length, ...], with `fill` past each sequence's end. It broadcasts to one row.
  Value* pad(Value* x, const Dim& length, Value* fill) const;
  /// The reverse.
  Value* unpad(Value* padded) const;

 private:
  Builder& b_;
  Value* starts_;
  Value* lengths_;
  Value* owners_;
  Value* steps_;
};

}  // namespace stretto::paddle
