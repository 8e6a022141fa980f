#include "base/half.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace stretto {
namespace {

template <int ExponentBits>
struct Format {
  static constexpr int kFractionBits = 15 - ExponentBits;
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int kInfinity = ((1 << ExponentBits) - 1) << kFractionBits;
  static constexpr int kQuietNan = kInfinity | (1 << (kFractionBits - 1));
  static constexpr int kSign = 0x8000;
};

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleFractionBits);
}

}  // namespace

template <int ExponentBits>
Half<ExponentBits>::Half(double value) {
  using F = Format<ExponentBits>;
  const double magnitude = std::fabs(value);
  int encoded = std::isnan(value) ? F::kQuietNan : F::kInfinity;
  if (magnitude < power_of_two(F::kBias + 1)) {
    const int own_exponent = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> kDoubleFractionBits) - kDoubleBias;
    const int exponent = std::max(own_exponent, 1 - F::kBias);
    // The significand's leading 1, and any carry out of the rounding, add themselves to the exponent field.
    const auto significand = static_cast<int>(std::rint(magnitude * power_of_two(F::kFractionBits - exponent)));
    encoded = ((exponent + F::kBias - 1) << F::kFractionBits) + significand;
  }
  bits = static_cast<uint16_t>(encoded | (std::signbit(value) ? F::kSign : 0));
}

template <int ExponentBits>
Half<ExponentBits>::operator double() const {
  using F = Format<ExponentBits>;
  const int encoded = bits & ~F::kSign;
  const int exponent = std::max(encoded >> F::kFractionBits, 1);
  const int significand = encoded - ((exponent - 1) << F::kFractionBits);
  double magnitude = significand * power_of_two(exponent - F::kBias - F::kFractionBits);
  if (encoded == F::kInfinity) magnitude = std::numeric_limits<double>::infinity();
  if (encoded > F::kInfinity) magnitude = std::numeric_limits<double>::quiet_NaN();
  return (bits & F::kSign) != 0 ? -magnitude : magnitude;
}

template struct Half<5>;
template struct Half<8>;

}  // namespace stretto
