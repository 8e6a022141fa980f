// Fused operators in terms of simpler ones: their definition, their test oracle and any back end's fallback.
#pragma once

#include "ir/graph.h"

namespace stretto {

class Builder;

/// Whether the operator, with this many inputs, has a decomposition.
bool is_fused(const Op& op, size_t input_count);

/// Builds the one result of a fused operator. The nodes that it adds are simpler, though some may be fused themselves.
Value* decompose(Builder& b, const Op& op, const Values& inputs);

}  // namespace stretto
