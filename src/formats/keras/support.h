// Finds everything in a network that Stretto cannot run.
#pragma once

#include "formats/keras/network.h"

namespace stretto::keras {

/// Throws one error that names every such layer, in the network and in whatever it reaches.
void check_support(const Network& network);
/// The error for a model that is itself of a custom class.
Error custom_model(const Layer& model);

}  // namespace stretto::keras
