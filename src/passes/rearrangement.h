// What a run of reshapes and transposes amounts to: at most one transpose, between two reshapes.
#pragma once

#include <optional>
#include <vector>

#include "ir/builder.h"

namespace stretto::passes {

/// Whether the node is a reshape or a transpose.
bool rearranges(const Node& node);

/// The elements of a source in another order and shape.
class Rearrangement {
 public:
  /// A source of this shape, as it is.
  explicit Rearrangement(Shape shape);

  /// Whether elements change places. Otherwise this is a reshape, which costs nothing.
  bool moves() const { return tangled_ || blocks_.size() > 1; }
  /// Whether it takes several transposes: [2, 3] transposed, read as [2, 3] and transposed again, say.
  bool is_tangled() const { return tangled_; }

  Rearrangement reshaped(Shape shape) const;
  Rearrangement transposed(const Ints& order) const;
  /// Followed by a node that rearranges.
  Rearrangement then(const Node& node) const;

  /// The order of the axes, if there is one, that would put the elements back as the source has them.
  std::optional<Ints> undoing_order() const;

  /// Applies it, unless it is tangled.
  Value* build(Builder& b, Value* source) const;

 private:
  /// An axis of the one transpose. The source, reshaped, has the blocks in the order of their places.
  struct Block {
    Dim size;
    int64_t place;
  };
  using Blocks = std::vector<Block>;

  /// The blocks that make up each axis of the shape, cut where need be.
  std::optional<std::vector<Blocks>> blocks_by_axis() const;
  /// Joins the blocks that follow one another in the source too, and numbers the places from 0.
  static Blocks coalesce(const Blocks& blocks);

  Shape shape_;
  Blocks blocks_;  ///< In the result's order.
  bool tangled_ = false;
};

/// A value as a rearrangement of an earlier one.
struct Trace {
  Value* source;
  Rearrangement rearrangement;
  int transposes = 0;  ///< How many the graph spends on it.
};

/// Looks back through reshapes and transposes, as far as they are not tangled.
Trace trace(Value* x);

/// Whether transposing `x` would leave no transpose between it and its source.
bool transpose_cancels(Value* x, const Ints& order);

}  // namespace stretto::passes
