// The layers that no back end computes in 16 bits.
#pragma once

#include "ir/layer_set.h"

namespace stretto {

/// Whether the user has asked to keep the node in float32, or it is a layer that 16 bits are known to spoil.
bool stays_f32(const Node& node, const LayerSet& keep_f32);

}  // namespace stretto
