// Conversions to and from the 16-bit floating-point formats.
#include "base/half.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace stretto {
namespace {

template <typename T>
double from_bits(uint32_t bits) {
  T half;
  half.bits = static_cast<uint16_t>(bits);
  return static_cast<double>(half);
}

/// Checks each value, and the doubles at and beside the midpoint between it and the next.
template <typename T>
void expect_nearest_even(uint32_t infinity) {
  for (uint32_t bits = 0; bits < infinity; ++bits) {
    const double value = from_bits<T>(bits);
    const double step = bits + 1 < infinity ? from_bits<T>(bits + 1) - value : value - from_bits<T>(bits - 1);
    const double midpoint = value + (step / 2);
    ASSERT_EQ(T(value).bits, bits);
    ASSERT_EQ(T(-value).bits, bits | 0x8000);
    ASSERT_EQ(T(std::nextafter(midpoint, 0.0)).bits, bits);
    ASSERT_EQ(T(midpoint).bits, bits + (bits & 1));
    ASSERT_EQ(T(std::nextafter(midpoint, HUGE_VAL)).bits, bits + 1);
  }
  EXPECT_EQ(T(1e300).bits, infinity);
  EXPECT_EQ(T(1e-300).bits, 0);
  EXPECT_EQ(from_bits<T>(infinity | 0x8000), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(static_cast<double>(T(NAN))));
}

TEST(Half, Float16HasTheValuesOfTheStandard) {
  EXPECT_EQ(from_bits<Float16>(0x0001), 0x1p-24);
  EXPECT_EQ(from_bits<Float16>(0x0400), 0x1p-14);
  EXPECT_EQ(from_bits<Float16>(0x3c01), 1 + 0x1p-10);
  EXPECT_EQ(from_bits<Float16>(0xc000), -2);
  EXPECT_EQ(from_bits<Float16>(0x7bff), 65504);
  EXPECT_TRUE(std::isnan(from_bits<Float16>(0x7c01)));
}

TEST(Half, BFloat16IsTheTopOfAFloat) {
  for (uint32_t bits = 0; bits <= 0x7f80; ++bits)
    ASSERT_EQ(from_bits<BFloat16>(bits), std::bit_cast<float>(bits << 16));
}

TEST(Half, RoundsToTheNearestEven) {
  expect_nearest_even<Float16>(0x7c00);
  expect_nearest_even<BFloat16>(0x7f80);
}

}  // namespace
}  // namespace stretto
