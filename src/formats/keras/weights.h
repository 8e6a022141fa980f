// Gives each layer its weights. Neither container names them reliably, so both are read by Keras's own ordering rules.
#pragma once

#include "formats/keras/network.h"

namespace stretto::keras {

/// Serves at least the layers that `needed`, a part of the model in which all are supported, calls.
void load_weights(Layer& model, const Network& needed, const SavedFile& file);

}  // namespace stretto::keras
