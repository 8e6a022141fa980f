// The two 16-bit floating-point formats. Conversions round to nearest even.
#pragma once

#include <cstdint>

namespace stretto {

/// A binary floating-point number of one sign bit, `ExponentBits` and the rest of 16.
template <int ExponentBits>
struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(double value);
  explicit operator double() const;
};

using Float16 = Half<5>;
using BFloat16 = Half<8>;

extern template struct Half<5>;
extern template struct Half<8>;

}  // namespace stretto
