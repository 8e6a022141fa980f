// Reads, writes and converts the elements of a tensor of any type.
#include "cli/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cli/failure.h"

namespace stretto::cli {
namespace {

// A 16-bit float with this many bits after the binary point: 10 for float16, 7 for bfloat16.
template <int kFraction>
class ShortFloat {
 public:
  explicit ShortFloat(double value)
      : bits_(static_cast<uint16_t>(encode(std::abs(value)) | std::signbit(value) << 15)) {}

  explicit operator double() const {
    const double magnitude = decode(bits_ & 0x7fff);
    return bits_ >> 15 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr int kInfinity = (2 * kBias + 1) << kFraction;

  // The significand's leading one, and any carry from rounding it, add into the exponent field.
  static int encode(double magnitude) {
    if (!std::isfinite(magnitude)) return std::isnan(magnitude) ? 0x7fff : kInfinity;
    const int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
    const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, kFraction - exponent)));
    return std::min(((exponent + kBias - 1) << kFraction) + significand, kInfinity);
  }

  static double decode(int bits) {
    using Limits = std::numeric_limits<double>;
    if (bits >= kInfinity) return bits == kInfinity ? Limits::infinity() : Limits::quiet_NaN();
    const int field = std::max(bits >> kFraction, 1);
    return std::ldexp(bits - ((field - 1) << kFraction), field - kBias - kFraction);
  }

  uint16_t bits_;
};

// Calls `function` with the tensor's elements as a span of their own type.
template <class Function>
void with_elements(const Tensor& tensor, Function function) {
  const auto call = [&]<class T>(std::type_identity<T>) {
    function(std::span(static_cast<T*>(tensor.data()), tensor.size()));
  };
  switch (tensor.dtype()) {
    case DType::kFloat32: return call(std::type_identity<float>());
    case DType::kFloat64: return call(std::type_identity<double>());
    case DType::kFloat16: return call(std::type_identity<ShortFloat<10>>());
    case DType::kBFloat16: return call(std::type_identity<ShortFloat<7>>());
    case DType::kInt8: return call(std::type_identity<int8_t>());
    case DType::kInt16: return call(std::type_identity<int16_t>());
    case DType::kInt32: return call(std::type_identity<int32_t>());
    case DType::kInt64: return call(std::type_identity<int64_t>());
    case DType::kBool:
    case DType::kUInt8: return call(std::type_identity<uint8_t>());
    case DType::kUInt16: return call(std::type_identity<uint16_t>());
    case DType::kUInt32: return call(std::type_identity<uint32_t>());
    case DType::kUInt64: return call(std::type_identity<uint64_t>());
  }
}

// Whether `to`, which was converted from `from`, is still the same number, rounding of floats aside.
template <class From, class To>
bool convert_element(From from, To& to) {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    to = static_cast<To>(from);
    return std::in_range<To>(from);
  } else if constexpr (!std::is_integral_v<From> && !std::is_integral_v<To>) {
    to = static_cast<To>(static_cast<double>(from));
    return std::isfinite(static_cast<double>(to)) == std::isfinite(static_cast<double>(from));
  } else {
    return false;
  }
}

}  // namespace

bool is_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::kBool; }

std::vector<double> to_doubles(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  with_elements(tensor, [&](auto elements) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(elements[i]);
  });
  return values;
}

std::string element_text(const Tensor& tensor, size_t index) {
  std::string text;
  with_elements(tensor, [&]<class T>(std::span<T> elements) {
    if constexpr (std::is_integral_v<T>) {
      text = std::to_string(elements[index]);
    } else {
      text = fmt::format("{:.5g}", static_cast<double>(elements[index]));
    }
  });
  return text;
}

Tensor generate(DType dtype, const Shape& shape, const std::function<double(size_t)>& value_at) {
  Tensor tensor = Tensor::zeros(dtype, shape);
  with_elements(tensor, [&]<class T>(std::span<T> elements) {
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<T>(value_at(i));
  });
  return tensor;
}

Tensor convert(const Tensor& tensor, DType dtype) {
  Tensor converted = Tensor::zeros(dtype, tensor.shape());
  size_t done = 0;
  with_elements(tensor, [&](auto from) {
    with_elements(converted, [&](auto to) {
      while (done < from.size() && convert_element(from[done], to[done])) ++done;
    });
  });
  if (done < tensor.size()) fail("{} cannot hold the value {}", dtype_name(dtype), element_text(tensor, done));
  return converted;
}

size_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      fail("the shape [{}] is impossible", fmt::join(shape, ", "));
    }
  }
  return static_cast<size_t>(count);
}

}  // namespace stretto::cli
