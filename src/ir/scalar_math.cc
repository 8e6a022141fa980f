#include "ir/scalar_math.h"

#include <algorithm>
#include <numbers>

#include "base/error.h"

namespace stretto::scalar {
namespace {

using op::BinaryFn;
using op::UnaryFn;

double clamp(double x, double low, double high) { return std::isnan(x) ? x : std::min(std::max(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double apply_to(const op::Unary& op, double x) {
  using enum UnaryFn;
  using std::numbers::pi;
  using std::numbers::sqrt2;
  switch (op.fn) {
    case kIdentity: return x;
    case kAbs: return std::abs(x);
    case kNeg: return -x;
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kReciprocal: return 1 / x;
    case kExp: return std::exp(x);
    case kLog: return std::log(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kTanh: return std::tanh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return std::acosh(x);
    case kAtanh: return std::atanh(x);
    case kErf: return std::erf(x);
    case kSigmoid: return sigmoid(x);
    case kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kClamp: return clamp(x, op.a, op.b);
    case kLeakyRelu: return x < 0 ? op.a * x : x;
    case kElu: return x < 0 ? op.a * std::expm1(x) : x;
    case kHardSigmoid: return clamp((op.a * x) + op.b, 0, 1);
    case kHardSwish: return x * clamp((x / 6) + 0.5, 0, 1);
    case kSilu: return x * sigmoid(x);
    case kGelu: return x * std::erfc(-x / sqrt2) / 2;
    case kGeluTanh: return x * sigmoid(2 * std::sqrt(2 / pi) * (x + (0.044715 * x * x * x)));
    case kNot: break;
  }
  throw internal_error("{} is not defined for floats", name(op.fn));
}

template <std::integral T>
T negate(T x) {
  return mul(x, static_cast<T>(-1));
}

template <std::integral T>
T apply_to(const op::Unary& op, T x) {
  using enum UnaryFn;
  switch (op.fn) {
    case kIdentity: return x;
    case kAbs: return std::cmp_less(x, 0) ? negate(x) : x;
    case kNeg: return negate(x);
    case kSign: return std::cmp_less(x, 0) ? static_cast<T>(-1) : T{x != 0};
    case kNot: return ~x;
    default: throw internal_error("{} is not defined for integers", name(op.fn));
  }
}

double apply_to(BinaryFn fn, double a, double b) {
  using enum BinaryFn;
  switch (fn) {
    case kSub: return a - b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kMod: {
      const double rest = std::fmod(a, b);
      if (rest == 0) return std::copysign(0.0, b);
      return (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case kPow: return std::pow(a, b);
    case kMin: return std::isnan(b) ? b : std::min(a, b);
    case kMax: return std::isnan(b) ? b : std::max(a, b);
    default: throw internal_error("{} is not defined for floats", name(fn));
  }
}

template <std::integral T>
T power(T base, T exponent) {
  // Only 1 and -1 have a whole reciprocal; the others' truncate to 0.
  if (std::cmp_less(exponent, 0) && base != 1 && base != static_cast<T>(-1)) return 0;
  T result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if ((bits & 1) != 0) result = mul(result, base);
  }
  return result;
}

template <std::integral T>
T divide(BinaryFn fn, T a, T b) {
  if (b == 0) throw division_error();
  if (std::cmp_equal(b, -1)) return fn == BinaryFn::kDiv ? negate(a) : 0;
  if (fn == BinaryFn::kDiv) return a / b;
  const T rest = a % b;
  return fn == BinaryFn::kMod && rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(b, 0) ? rest + b : rest;
}

template <std::integral T>
T apply_to(BinaryFn fn, T a, T b) {
  using enum BinaryFn;
  const bool shifts_out = static_cast<uint64_t>(b) >= 64;
  switch (fn) {
    case kSub: return add(a, negate(b));
    case kPow: return power(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return shifts_out ? 0 : a << b;
    case kShiftRight: return shifts_out ? a >> 63 >> 1 : a >> b;
    default: return divide(fn, a, b);
  }
}

}  // namespace

template <typename T>
T apply(const op::Unary& op, T x) {
  return apply_to(op, x);
}

template <typename T>
T apply(BinaryFn fn, T a, T b) {
  using enum BinaryFn;
  switch (fn) {
    case kAdd: return add(a, b);
    case kMul: return mul(a, b);
    case kPrelu: return static_cast<double>(a) < 0 ? mul(a, b) : a;
    case kEqual: return a == b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    default: return apply_to(fn, a, b);
  }
}

template double apply(const op::Unary&, double);
template int64_t apply(const op::Unary&, int64_t);
template uint64_t apply(const op::Unary&, uint64_t);
template double apply(BinaryFn, double, double);
template int64_t apply(BinaryFn, int64_t, int64_t);
template uint64_t apply(BinaryFn, uint64_t, uint64_t);

Error index_error(int64_t index, int64_t size) {
  return bad_input("index {} is out of range for an axis of size {}", index, size);
}

Error length_error(int64_t length, int64_t steps) {
  return bad_input("a sequence length of {} is not between 0 and {}", length, steps);
}

Error division_error() { return bad_input("an integer is divided by 0"); }

int64_t checked_length(int64_t length, int64_t steps) {
  if (length < 0 || length > steps) throw length_error(length, steps);
  return length;
}

}  // namespace stretto::scalar
