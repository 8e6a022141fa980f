// The back end that judges the others: every operator, on every type, by the plain loops of ir/evaluate.h.
#pragma once

#include <memory>

#include "runtime/backend.h"

namespace stretto {

std::shared_ptr<Backend> make_reference_backend();

}  // namespace stretto
