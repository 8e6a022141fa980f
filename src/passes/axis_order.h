// Operators that can work with their axes in any order, and how each is rewritten for another.
#pragma once

#include "ir/builder.h"

namespace stretto::passes {

bool is_elementwise(const Node& node);

/// Whether the node could take its operands transposed, and give its results transposed in the same way.
bool takes_any_axis_order(const Node& node);

/// The same for orders that keep the last axis last: the node treats each row on its own.
bool takes_any_row_order(const Node& node);

/// The operands that would be transposed. Others, such as a padding value or weights, would not.
Values ordered_operands(const Node& node);

/// `x` with leading axes of size 1 up to the rank, as broadcasting sees it.
Shape broadcast_shape(const Value* x, int64_t rank);

/// The node's results, computed by transposing its operands to `order` and the results back.
Values compute_in_order(Builder& b, const Node& node, const Ints& order);

}  // namespace stretto::passes
