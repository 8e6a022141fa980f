// Layers that read an image at computed points.
#pragma once

#include "ir/builder.h"

namespace stretto {

struct Deformation {
  Value* offsets;  ///< [N, groups * taps * r, places...]: how far each tap moves along each of the r spatial axes.
  Value* mask;     ///< [N, groups * taps, places...]: what each tap weighs. It may be null.
  int64_t groups;  ///< Each group of the input's channels has offsets of its own.
};

/// x and the result are channels first. The result is float32 or wider.
Value* deformable_conv(Builder& b, Value* x, Value* weights, const op::Window& window, int64_t groups,
                       const Deformation& deformation);

/// The grid for op::GridSample that the matrices theta [N, r, r + 1] make, for a result of the shape [N, C, sizes...].
Value* affine_grid(Builder& b, Value* theta, const Shape& shape, bool align_corners);

}  // namespace stretto
