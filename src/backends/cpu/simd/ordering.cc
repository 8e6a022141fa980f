#include "backends/cpu/simd/ordering.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/ordering.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

/// Calls `step(tag, i)` for whole vectors of T. The last overlaps the one before, so a step must bear repeating.
template <typename T, typename Step>
HWY_INLINE void for_each_vector(int64_t count, const Step& step) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  if (count < kCount) {
    for (int64_t i = 0; i < count; ++i) step(hn::CappedTag<T, 1>(), i);
    return;
  }
  for (int64_t i = 0; i < count - kCount; i += kCount) step(d, i);
  step(d, count - kCount);
}

void float_keys(const float* x, int64_t count, int32_t flip, int32_t* keys) {
  for_each_vector<int32_t>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto greatest = hn::Set(d, std::numeric_limits<int32_t>::max());
    const auto bits = hn::BitCast(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), x + i));
    const auto size = hn::And(bits, greatest);
    const auto sign = hn::ShiftRight<31>(bits);
    const auto is_nan = hn::Gt(size, hn::Set(d, std::bit_cast<int32_t>(kInfinity)));
    const auto key = hn::IfThenElse(is_nan, greatest, hn::Xor(size, sign) - sign);
    hn::StoreU(hn::Xor(key, hn::Set(d, flip)), d, keys + i);
  });
}

template <typename Key>
HWY_INLINE int64_t best_in_row(const Key* keys, int64_t count) {
  const hn::ScalableTag<Key> d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  const int64_t last = count - kCount;
  if (last < 0) return std::max_element(keys, keys + count) - keys;
  auto peak = hn::LoadU(d, keys + last);
  for (int64_t i = 0; i < last; i += kCount) peak = hn::Max(peak, hn::LoadU(d, keys + i));
  peak = hn::MaxOfLanes(d, peak);
  for (int64_t i = 0;; i = std::min(i + kCount, last)) {
    const auto found = hn::Eq(hn::LoadU(d, keys + i), peak);
    if (!hn::AllFalse(d, found)) return i + hn::FindFirstTrue(d, found);
  }
}

template <typename Key>
void best_in_rows(const Key* keys, int64_t rows, int64_t columns, Key* where) {
  for (int64_t row = 0; row < rows; ++row) where[row] = static_cast<Key>(best_in_row(keys + (row * columns), columns));
}

template <typename Key>
void improve(const Key* keys, int64_t count, Key row, Key* best, Key* where) {
  for_each_vector<Key>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto key = hn::LoadU(d, keys + i);
    const auto so_far = hn::LoadU(d, best + i);
    const auto better = hn::Gt(key, so_far);
    hn::StoreU(hn::IfThenElse(better, key, so_far), d, best + i);
    hn::StoreU(hn::IfThenElse(better, hn::Set(d, row), hn::LoadU(d, where + i)), d, where + i);
  });
}

template <typename Key>
void raise(const Key* keys, int64_t count, Key* peaks) {
  for_each_vector<Key>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Max(hn::LoadU(d, keys + i), hn::LoadU(d, peaks + i)), d, peaks + i);
  });
}

template <typename Key>
int64_t find_between(const Key* keys, int64_t count, Key low, Key high, int32_t* positions) {
  const hn::ScalableTag<Key> d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  constexpr int64_t kWord = 64;  // With a bit for each of this many keys, the branches on them are few.
  int32_t* next = positions;
  int64_t i = 0;
  for (; i + kWord <= count; i += kWord) {
    uint64_t outside = 0;
    STRETTO_UNROLL
    for (int64_t j = 0; j < kWord; j += kCount) {
      const auto key = hn::LoadU(d, keys + i + j);
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(d, hn::Or(hn::Lt(key, hn::Set(d, low)), hn::Gt(key, hn::Set(d, high))), bytes);
      outside |= (bytes[0] | (uint64_t{bytes[1]} << 8)) << j;
    }
    for (uint64_t bits = ~outside; bits != 0; bits &= bits - 1) {
      *next++ = static_cast<int32_t>(i + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits));
    }
  }
  for (; i < count; ++i) {
    if (keys[i] >= low && keys[i] <= high) *next++ = static_cast<int32_t>(i);
  }
  return next - positions;
}

template <typename Key>
constexpr KeyKernels<Key> kKeyKernels{best_in_rows<Key>, improve<Key>, raise<Key>, find_between<Key>};

constexpr OrderingKernels kKernels{float_keys, kKeyKernels<int32_t>, kKeyKernels<int64_t>};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const OrderingKernels& ordering_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
