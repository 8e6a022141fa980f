#include "backends/gpu/kernels/formulas.h"

#include "backends/gpu/source.h"
#include "base/error.h"

namespace stretto::gpu {
namespace {

using op::BinaryFn;
using op::UnaryFn;

std::string float_formula(UnaryFn fn, DType dtype) {
  using enum UnaryFn;
  switch (fn) {
    case kIdentity: return "x";
    case kAbs: return "fabs(x)";
    case kNeg: return "-x";
    case kSign: return "x > 0 ? 1.0f : x < 0 ? -1.0f : x";
    case kRound: return "rint(x)";
    case kReciprocal: return "1 / x";
    case kSigmoid: return "1 / (1 + exp(-x))";
    case kSoftplus: return "(x < 0 ? 0.0f : x) + log1p(exp(-fabs(x)))";
    case kClamp: return "x != x ? x : fmin(fmax(x, a), b)";
    case kLeakyRelu: return "x < 0 ? a * x : x";
    case kElu: return "x < 0 ? a * expm1(x) : x";
    case kHardSigmoid: return "a * x + b < 0 ? 0.0f : a * x + b > 1 ? 1.0f : a * x + b";
    case kHardSwish: return "x * fmin(fmax((x + 3) * (1.0f / 6), 0.0f), 1.0f)";
    case kSilu: return "x / (1 + exp(-x))";
    // erf costs half as much as erfc, and what it loses in the tail 16 bits do not hold.
    case kGelu: return is_half(dtype) ? "0.5f * (1 + erf(0.70710678f * x)) * x" : "0.5f * erfc(-0.70710678f * x) * x";
    case kGeluTanh: return "x / (1 + exp(-1.59576912f * (x + 0.044715f * x * x * x)))";
    case kNot: throw internal_error("not is not defined for floats");
    default: return fmt::format("{}(x)", name(fn));  // The rest have C's names.
  }
}

// Integers wrap, which C promises only of the unsigned.
std::string_view integer_formula(UnaryFn fn, DType dtype) {
  using enum UnaryFn;
  switch (fn) {
    case kIdentity: return "x";
    case kAbs: return "x < 1 && x != 0 ? 0 - (ulong)x : x";
    case kNeg: return "0 - (ulong)x";
    case kSign: return "x == 0 ? 0 : x > 0 ? 1 : -1";
    case kNot: return dtype == DType::kBool ? "1 - x" : "~x";
    default: throw internal_error("{} is not defined for integers", name(fn));
  }
}

std::string_view float_statements(BinaryFn fn) {
  using enum BinaryFn;
  switch (fn) {
    case kAdd: return "return a + b;";
    case kSub: return "return a - b;";
    case kMul: return "return a * b;";
    case kDiv: return "return a / b;";
    case kRem: return "return fmod(a, b);";
    case kMod: return "a = fmod(a, b); return a == 0 ? copysign(0.0f, b) : (a < 0) != (b < 0) ? a + b : a;";
    case kPow: return "return b == 2 ? a * a : pow(a, b);";
    case kMin: return "return b != b || b < a ? b : a;";
    case kMax: return "return b != b || b > a ? b : a;";
    case kPrelu: return "return a < 0 ? a * b : a;";
    default: throw internal_error("{} is not defined for floats", name(fn));
  }
}

std::string integer_statements(BinaryFn fn, bool is_signed) {
  using enum BinaryFn;
  // The least integer over -1 overflows.
  const std::string_view by_minus_one = is_signed ? "b == -1" : "0";
  switch (fn) {
    case kAdd: return "return (ulong)a + (ulong)b;";
    case kSub: return "return (ulong)a - (ulong)b;";
    case kMul: return "return (ulong)a * (ulong)b;";
    case kDiv: return fmt::format("if (b == 0) return 0; if ({}) return 0 - (ulong)a; return a / b;", by_minus_one);
    case kRem: return fmt::format("return b == 0 || {} ? 0 : a % b;", by_minus_one);
    case kMod:
      return fmt::format("a = b == 0 || {} ? 0 : a % b; return a != 0 && (a > 0) != (b > 0) ? a + b : a;",
                         by_minus_one);
    case kPow:
      return "if (b < 1 && b != 0 && a != 1 && a != (Wide)-1) return 0;\n"
             "  ulong result = 1, base = a;\n"
             "  for (ulong bits = b; bits != 0; bits >>= 1, base *= base) result *= (bits & 1) != 0 ? base : 1;\n"
             "  return result;";
    case kMin: return "return b < a ? b : a;";
    case kMax: return "return b > a ? b : a;";
    case kPrelu: return "return a > 0 ? (ulong)a : (ulong)a * (ulong)b;";
    case kAnd: return "return a & b;";
    case kOr: return "return a | b;";
    case kXor: return "return a ^ b;";
    case kShiftLeft: return "return (ulong)b >= 64 ? 0 : (ulong)a << b;";
    default: return "return (ulong)b >= 64 ? a >> 63 >> 1 : a >> b;";
  }
}

}  // namespace

std::string define_unary(std::string_view name, UnaryFn fn, DType dtype) {
  return fmt::format("FUNCTION {0} {1}({0} x, float a, float b) {{ return {2}; }}\n", wide_type(dtype), name,
                     is_float(dtype) ? float_formula(fn, dtype) : integer_formula(fn, dtype));
}

std::string define_binary(std::string_view name, BinaryFn fn, DType dtype) {
  const std::string_view relation = fn == BinaryFn::kEqual ? "==" : fn == BinaryFn::kLess ? "<" : "<=";
  const std::string statements = is_comparison(fn) ? fmt::format("return a {} b;", relation)
                                 : is_float(dtype) ? std::string(float_statements(fn))
                                                   : integer_statements(fn, !is_unsigned(dtype));
  return fmt::format("FUNCTION {0} {1}({0} a, {0} b) {{ {2} }}\n", wide_type(dtype), name, statements);
}

}  // namespace stretto::gpu
