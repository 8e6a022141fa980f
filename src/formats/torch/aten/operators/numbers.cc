// Python's arithmetic on bools, ints and floats, any of which may depend on sizes or on data.
#include <array>

#include "formats/torch/aten/operators/shared.h"

namespace stretto::torch {
namespace {

using op::BinaryFn;
using op::UnaryFn;

bool has_float(const Call& c) {
  return c.item(0).number_type() == DType::kF64 || c.item(1).number_type() == DType::kF64;
}

DType common_type(const Call& c) { return has_float(c) ? DType::kF64 : DType::kI64; }

Item combine(Builder& b, const Call& c, BinaryFn fn, DType dtype) {
  return make_number(c.memory(), b.binary(fn, c.operand(0, dtype), c.operand(1, dtype)));
}

template <BinaryFn Fn>
Result arithmetic(Builder& b, const Call& c) {
  const auto* x = c.item(0).as<Dim>();
  const auto* y = c.item(1).as<Dim>();
  // Loops count with these, and need not leave nodes behind.
  if (x != nullptr && y != nullptr && Fn == BinaryFn::kAdd) return Item(*x + *y);
  if (x != nullptr && y != nullptr && Fn == BinaryFn::kSub) return Item(*x - *y);
  return combine(b, c, Fn, common_type(c));
}

Result divide(Builder& b, const Call& c) { return combine(b, c, BinaryFn::kDiv, DType::kF64); }

Result floor_divide(Builder& b, const Call& c) {
  const DType dtype = common_type(c);
  return make_number(c.memory(), floor_quotient(b, c.operand(0, dtype), c.operand(1, dtype)));
}

/// TorchScript's powers are floats, even of two ints.
Result power(Builder& b, const Call& c) {
  const auto* exponent = c.item(1).as<Dim>();
  if (exponent == nullptr || *exponent != 2) return combine(b, c, BinaryFn::kPow, DType::kF64);
  Value* base = c.operand(0, DType::kF64);
  return make_number(c.memory(), b.mul(base, base));
}

template <BinaryFn Fn, bool Swapped, bool Negated>
Result compare(Builder& b, const Call& c) {
  const DType dtype = common_type(c);
  Value* truth = b.binary(Fn, c.operand(Swapped ? 1 : 0, dtype), c.operand(Swapped ? 0 : 1, dtype));
  return make_number(c.memory(), Negated ? b.logical_not(truth) : truth);
}

template <BinaryFn Fn>
Result bitwise(Builder& b, const Call& c) {
  return combine(b, c, Fn, result_type({c.item(0), c.item(1)}));
}

template <UnaryFn Fn>
Result signed_function(Builder& b, const Call& c) {
  return make_number(c.memory(), b.unary(Fn, c.operand(0, common_type(c))));
}

template <UnaryFn Fn>
Result real_function(Builder& b, const Call& c) {
  return make_number(c.memory(), b.unary(Fn, c.operand(0, DType::kF64)));
}

template <UnaryFn Fn>
Result round_to_int(Builder& b, const Call& c) {
  if (!has_float(c)) return c.item(0);
  return make_number(c.memory(), b.cast(b.unary(Fn, c.operand(0, DType::kF64)), DType::kI64));
}

Result logarithm(Builder& b, const Call& c) {
  return make_number(c.memory(), b.div(b.log(c.operand(0, DType::kF64)), b.log(c.operand(1, DType::kF64))));
}

Result logical_not(Builder& b, const Call& c) {
  return make_number(c.memory(), b.logical_not(c.operand(0, DType::kBool)));
}

Result choose(Builder& b, const Call& c) {
  const DType dtype =
      promote(c.item(1).number_type().value_or(DType::kI64), c.item(2).number_type().value_or(DType::kI64));
  return make_number(c.memory(), b.select(c.operand(0, DType::kBool), c.operand(1, dtype), c.operand(2, dtype)));
}

template <DType To>
Result convert_to(Builder& /*b*/, const Call& c) {
  return make_number(c.memory(), to_scalar(c.memory(), c.item(0), To));
}

Result to_number(Builder& /*b*/, const Call& c) { return make_number(c.memory(), c.value(0)); }

Result to_tensor(Builder& /*b*/, const Call& c) { return c.operand(0, c.item(0).number_type().value_or(DType::kI64)); }

constexpr auto kOperators = std::to_array<Operator>({
    {"add(Scalar a, Scalar b)", arithmetic<BinaryFn::kAdd>},
    {"sub(Scalar a, Scalar b)", arithmetic<BinaryFn::kSub>},
    {"mul(Scalar a, Scalar b)", arithmetic<BinaryFn::kMul>},
    {"remainder(Scalar a, Scalar b)", arithmetic<BinaryFn::kMod>},
    {"prim::min(Scalar a, Scalar b)", arithmetic<BinaryFn::kMin>},
    {"prim::max(Scalar a, Scalar b)", arithmetic<BinaryFn::kMax>},
    {"__lshift__(int a, int b)", arithmetic<BinaryFn::kShiftLeft>},
    {"__rshift__(int a, int b)", arithmetic<BinaryFn::kShiftRight>},
    {"div(Scalar a, Scalar b)", divide},
    {"floordiv(Scalar a, Scalar b)", floor_divide},
    {"pow(Scalar a, Scalar b)", power},
    {"eq(Scalar a, Scalar b)", compare<BinaryFn::kEqual, false, false>},
    {"ne(Scalar a, Scalar b)", compare<BinaryFn::kEqual, false, true>},
    {"lt(Scalar a, Scalar b)", compare<BinaryFn::kLess, false, false>},
    {"gt(Scalar a, Scalar b)", compare<BinaryFn::kLess, true, false>},
    {"le(Scalar a, Scalar b)", compare<BinaryFn::kLessEqual, false, false>},
    {"ge(Scalar a, Scalar b)", compare<BinaryFn::kLessEqual, true, false>},
    {"__and__(Scalar a, Scalar b)", bitwise<BinaryFn::kAnd>},
    {"__or__(Scalar a, Scalar b)", bitwise<BinaryFn::kOr>},
    {"__xor__(Scalar a, Scalar b)", bitwise<BinaryFn::kXor>},
    {"__not__(Scalar self)", logical_not},
    {"torch::sym_ite(bool b, Scalar t, Scalar f)", choose},
    {"neg(Scalar a)", signed_function<UnaryFn::kNeg>},
    {"abs|prim::abs(Scalar a)", signed_function<UnaryFn::kAbs>},
    {"floor(Scalar a)", round_to_int<UnaryFn::kFloor>},
    {"ceil(Scalar a)", round_to_int<UnaryFn::kCeil>},
    {"round(Scalar a)", real_function<UnaryFn::kRound>},
    {"sqrt(Scalar a)", real_function<UnaryFn::kSqrt>},
    {"exp(Scalar a)", real_function<UnaryFn::kExp>},
    {"log(Scalar a)", real_function<UnaryFn::kLog>},
    {"log(Scalar a, Scalar b)", logarithm},
    {"sin(Scalar a)", real_function<UnaryFn::kSin>},
    {"cos(Scalar a)", real_function<UnaryFn::kCos>},
    {"tan(Scalar a)", real_function<UnaryFn::kTan>},
    {"tanh(Scalar a)", real_function<UnaryFn::kTanh>},
    {"Int|IntImplicit(Operand a)", convert_to<DType::kI64>},
    {"Float|FloatImplicit(Operand a)", convert_to<DType::kF64>},
    {"Bool|is_nonzero(Operand self)", convert_to<DType::kBool>},
    {"item|_local_scalar_dense|ScalarImplicit|prim::ImplicitTensorToNum(Tensor self)", to_number},
    {"prim::NumToTensor(Scalar a)", to_tensor},
});

}  // namespace

Operators number_operators() { return kOperators; }

}  // namespace stretto::torch
