// The element types of tensors, and their C++ counterparts.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "base/half.h"

namespace stretto {

/// In the order of `stretto_dtype`.
enum class DType { kF32, kF64, kF16, kBF16, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kBool };
inline constexpr int kDTypeCount = static_cast<int>(DType::kBool) + 1;

/// "float32", as messages and NumPy spell it. The view ends in a NUL.
std::string_view name(DType dtype);
/// "f32", as the graph's text form spells it.
std::string_view short_name(DType dtype);
int64_t size_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype <= DType::kBF16; }
constexpr bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kU64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::kU8 && dtype <= DType::kU64; }

/// Calls `function` with a zero of the C++ type that stores `dtype`.
template <typename Function>
decltype(auto) with_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::kF32: return function(float{});
    case DType::kF64: return function(double{});
    case DType::kF16: return function(Float16{});
    case DType::kBF16: return function(BFloat16{});
    case DType::kI8: return function(int8_t{});
    case DType::kI16: return function(int16_t{});
    case DType::kI32: return function(int32_t{});
    case DType::kI64: return function(int64_t{});
    case DType::kU8: return function(uint8_t{});
    case DType::kU16: return function(uint16_t{});
    case DType::kU32: return function(uint32_t{});
    case DType::kU64: return function(uint64_t{});
    case DType::kBool: break;
  }
  return function(bool{});
}

/// The conversion between element types, defined for every value. Integers wrap. A float goes to an integer by
/// truncation, with NaN as 0 and the ends of the 64-bit range for anything past them, and then wraps.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(std::numeric_limits<Wide>::max())) {
      return static_cast<To>(std::numeric_limits<Wide>::max());
    }
    if (value <= -0x1p63) return static_cast<To>(std::numeric_limits<int64_t>::min());
    return value < 0 ? static_cast<To>(static_cast<int64_t>(value)) : static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace stretto
