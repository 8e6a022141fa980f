// Floats go to the vector rows of simd/. What masks and indices need is written as plain loops for the compiler to
// vectorise. The rest, which no model spends its time in, goes through the scalar definitions.
#include "backends/cpu/typed_rows.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

using op::BinaryFn;
using op::UnaryFn;

/// A caller's bool may be any byte, so it is read as one.
template <typename T>
T element(const void* row, int64_t i) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<const uint8_t*>(row)[i] != 0;
  } else {
    return static_cast<const T*>(row)[i];
  }
}

template <typename T>
using Wide =
    std::conditional_t<std::is_integral_v<T>, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>, double>;

template <typename T>
void any_unary(const void* const* in, void* out, int64_t count, const op::Unary& unary) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = convert<T>(scalar::apply(unary, convert<Wide<T>>(element<T>(in[0], i))));
  }
}

void logical_not(const void* const* in, void* out, int64_t count, const op::Unary& /*unary*/) {
  const void* x = in[0];
  for (int64_t i = 0; i < count; ++i) static_cast<bool*>(out)[i] = !element<bool>(x, i);
}

template <typename T, typename Result>
[[gnu::noinline]] void any_binary(BinaryFn fn, const void* const* in, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto result =
        scalar::apply(fn, convert<Wide<T>>(element<T>(in[0], i)), convert<Wide<T>>(element<T>(in[1], i)));
    static_cast<Result*>(out)[i] = convert<Result>(result);
  }
}

/// The functions that are one machine instruction on T; void for the others.
template <BinaryFn Fn, typename T>
auto combine([[maybe_unused]] T a, [[maybe_unused]] T b) {
  using enum BinaryFn;
  constexpr bool kIndex = std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>;
  constexpr bool kTruth = std::is_same_v<T, bool>;
  constexpr bool kOrdered = kIndex || kTruth || std::is_same_v<T, float>;
  if constexpr (Fn == kEqual && kOrdered) return a == b;
  if constexpr (Fn == kLess && kOrdered) return a < b;
  if constexpr (Fn == kLessEqual && kOrdered) return a <= b;
  if constexpr (Fn == kAdd && kIndex) return scalar::add(a, b);
  if constexpr (Fn == kSub && kIndex) return scalar::add(a, scalar::mul(b, T{-1}));
  if constexpr (Fn == kMul && kIndex) return scalar::mul(a, b);
  if constexpr (Fn == kMin && kIndex) return std::min(a, b);
  if constexpr (Fn == kMax && kIndex) return std::max(a, b);
  if constexpr (Fn == kAnd && kTruth) return static_cast<bool>(a & b);
  if constexpr (Fn == kOr && kTruth) return static_cast<bool>(a | b);
}

template <BinaryFn Fn, typename T>
void binary(const void* const* in, void* out, int64_t count, const op::Unary& /*unary*/) {
  using Result = std::conditional_t<is_comparison(Fn), bool, T>;
  if constexpr (std::is_void_v<decltype(combine<Fn>(T(), T()))>) {
    any_binary<T, Result>(Fn, in, out, count);
  } else {
    const void* a = in[0];
    const void* b = in[1];
    for (int64_t i = 0; i < count; ++i) static_cast<Result*>(out)[i] = combine<Fn>(element<T>(a, i), element<T>(b, i));
  }
}

template <typename T, size_t... Fns>
RowFunction binary_for(BinaryFn fn, std::index_sequence<Fns...> /*all*/) {
  constexpr std::array<RowFunction, sizeof...(Fns)> kRows{binary<static_cast<BinaryFn>(Fns), T>...};
  return kRows.at(static_cast<size_t>(fn));
}

/// Only moves bits, so one function serves all types of a size.
template <typename Bits>
void select(const void* const* in, void* out, int64_t count, const op::Unary& /*unary*/) {
  using Aliased [[gnu::may_alias]] = Bits;
  const void* condition = in[0];
  const auto* a = static_cast<const Aliased*>(in[1]);
  const auto* b = static_cast<const Aliased*>(in[2]);
  for (int64_t i = 0; i < count; ++i) {
    const Bits if_true = a[i];
    const Bits if_false = b[i];
    static_cast<Aliased*>(out)[i] = element<bool>(condition, i) ? if_true : if_false;
  }
}

template <typename From, typename To>
void cast(const void* const* in, void* out, int64_t count, const op::Unary& /*unary*/) {
  const void* x = in[0];
  for (int64_t i = 0; i < count; ++i) static_cast<To*>(out)[i] = convert<To>(element<From>(x, i));
}

}  // namespace

RowFunction unary_row(Isa isa, UnaryFn fn, DType dtype) {
  if (dtype == DType::kBool && fn == UnaryFn::kNot) return logical_not;
  const RowFunction vector = dtype == DType::kF32 ? row_kernels(isa).unary(fn) : nullptr;
  return vector != nullptr ? vector : with_type(dtype, []<typename T>(T) -> RowFunction { return any_unary<T>; });
}

RowFunction binary_row(Isa isa, BinaryFn fn, DType dtype) {
  using Functions = std::make_index_sequence<static_cast<size_t>(BinaryFn::kLessEqual) + 1>;
  const RowFunction vector = dtype == DType::kF32 ? row_kernels(isa).binary(fn) : nullptr;
  return vector != nullptr ? vector : with_type(dtype, [&]<typename T>(T) { return binary_for<T>(fn, Functions()); });
}

RowFunction select_row(DType dtype) {
  const int64_t size = size_of(dtype);
  return size == 1 ? select<uint8_t> : size == 2 ? select<uint16_t> : size == 4 ? select<uint32_t> : select<uint64_t>;
}

RowFunction cast_row(DType from, DType to) {
  return with_type(from, [&]<typename From>(From) {
    return with_type(to, []<typename To>(To) -> RowFunction { return cast<From, To>; });
  });
}

Activation::Activation(Isa isa, const op::Unary& unary)
    : clamps(unary.fn == UnaryFn::kClamp),
      low(clamps ? unary.a : -std::numeric_limits<float>::infinity()),
      high(clamps ? unary.b : std::numeric_limits<float>::infinity()),
      unary_(unary),
      function_(clamps || unary.fn == UnaryFn::kIdentity ? nullptr : unary_row(isa, unary.fn, DType::kF32)) {}

}  // namespace stretto::cpu
