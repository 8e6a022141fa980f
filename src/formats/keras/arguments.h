// The ways in which Keras 2 and Keras 3 write down a call's arguments, and the arrays and tensors among them.
#pragma once

#include "formats/keras/item.h"

namespace stretto::keras {

struct Arguments {
  Item positional;
  Item keywords;
};

/// One of a layer's "inbound_nodes".
Arguments read_arguments(const Item& node);
/// Makes a Reference of each [layer, call, output].
Item read_references(const Item& nest);
/// Makes a Tensor of each serialised array, and a Reference of each of Keras 3's symbolic tensors.
Item read_constants(const Item& nest);

}  // namespace stretto::keras
