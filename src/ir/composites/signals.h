// Fourier transforms and their windows. A signal's last axis holds a real part, or a real and an imaginary one.
#pragma once

#include <array>

#include "ir/builder.h"

namespace stretto {

/// The transform along the axis, of the signal cut or padded to `length`. The result is complex. The inverse divides by
/// the length.
Value* fourier(Builder& b, Value* x, int64_t axis, const Dim& length, bool inverse);
/// The first length / 2 + 1 frequencies, which determine the rest for a real signal.
Value* half_spectrum(Builder& b, Value* x, int64_t axis, const Dim& length);
/// The real signal of that length which has these frequencies.
Value* from_half_spectrum(Builder& b, Value* x, int64_t axis, const Dim& length);

/// [B, T, parts] -> [B, frames, length, parts]: every whole frame, each `step` after the last.
Value* frames(Builder& b, Value* x, const Dim& length, const Dim& step);
/// float64 a0 - a1 cos(t) + a2 cos(2 t), over one period. A periodic window leaves out the period's end.
Value* cosine_window(Builder& b, const Dim& length, bool periodic, const std::array<double, 3>& coefficients);

}  // namespace stretto
