#include "backends/cpu/simd/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/transpose.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

struct Matrices {
  const float* from;
  int64_t from_stride;
  float* to;
  int64_t to_stride;

  /// As bytes, since it may be misaligned.
  const uint8_t* source(int64_t i, int64_t j) const {
    return reinterpret_cast<const uint8_t*>(from) + (((i * from_stride) + j) * int64_t{sizeof(float)});
  }

  void move_one(int64_t i, int64_t j) const { std::memcpy(to + (j * to_stride) + i, source(i, j), sizeof(float)); }

  void move_four_by_four(int64_t i, int64_t j) const {
#if HWY_TARGET == HWY_SCALAR
    for (int64_t n = 0; n < 16; ++n) move_one(i + (n % 4), j + (n / 4));
#else
    const hn::FixedTag<float, 4> d;
    const auto row = [&](int64_t n)
                         HWY_ATTR { return hn::BitCast(d, hn::LoadU(hn::FixedTag<uint8_t, 16>(), source(i + n, j))); };
    const auto r0 = row(0);
    const auto r1 = row(1);
    const auto r2 = row(2);
    const auto r3 = row(3);
    const auto even_low = hn::InterleaveLower(d, r0, r2);
    const auto odd_low = hn::InterleaveLower(d, r1, r3);
    const auto even_high = hn::InterleaveUpper(d, r0, r2);
    const auto odd_high = hn::InterleaveUpper(d, r1, r3);
    float* out = to + (j * to_stride) + i;
    hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, out);
    hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, out + to_stride);
    hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, out + (2 * to_stride));
    hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, out + (3 * to_stride));
#endif
  }
};

/// Two or three rows into dense pixels, as for a colour image. Returns how many columns it did.
int64_t interleave(const Matrices& m, int64_t rows, int64_t columns) {
  int64_t j = 0;
  for (; j + kLanes <= columns; j += kLanes) {
    const V first = load(m.from + j);
    const V second = load(m.from + m.from_stride + j);
    if (rows == 2) {
      hn::StoreInterleaved2(first, second, kFloats, m.to + (2 * j));
    } else {
      hn::StoreInterleaved3(first, second, load(m.from + (2 * m.from_stride) + j), kFloats, m.to + (3 * j));
    }
  }
  return j;
}

/// The reverse. Returns how many rows it did.
int64_t deinterleave(const Matrices& m, int64_t rows, int64_t columns) {
  int64_t i = 0;
  for (; i + kLanes <= rows; i += kLanes) {
    V first;
    V second;
    V third;
    if (columns == 2) {
      hn::LoadInterleaved2(kFloats, m.from + (2 * i), first, second);
    } else {
      hn::LoadInterleaved3(kFloats, m.from + (3 * i), first, second, third);
      store(third, m.to + (2 * m.to_stride) + i);
    }
    store(first, m.to + i);
    store(second, m.to + m.to_stride + i);
  }
  return i;
}

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  const Matrices m{from, from_stride, to, to_stride};
  if (rows >= 4 && columns >= 4) {
    // A band of rows fills a cache line of each row of the result. The last block of each side overlaps its neighbour.
    constexpr int64_t kBand = 16;
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t j = 0; j < columns; j += 4) {
        for (int64_t i = band; i < std::min(band + kBand, rows); i += 4) {
          m.move_four_by_four(std::min(i, rows - 4), std::min(j, columns - 4));
        }
      }
    }
    return;
  }
  const bool aligned = reinterpret_cast<uintptr_t>(from) % sizeof(float) == 0;
  const int64_t first_column = aligned && rows > 1 && rows < 4 && to_stride == rows ? interleave(m, rows, columns) : 0;
  const int64_t first_row =
      aligned && rows >= 4 && columns > 1 && from_stride == columns ? deinterleave(m, rows, columns) : 0;
  for (int64_t i = first_row; i < rows; ++i) {
    for (int64_t j = first_column; j < columns; ++j) m.move_one(i, j);
  }
}

constexpr TransposeFunction kKernel = transpose;

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
TransposeFunction transpose_kernel(Isa isa) { return STRETTO_DISPATCH(isa, kKernel); }
}  // namespace stretto::cpu
#endif
