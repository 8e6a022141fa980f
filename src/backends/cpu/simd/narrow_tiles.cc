#include "backends/cpu/simd/narrow_tiles.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/narrow_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> kWords;
using Words = hn::Vec<decltype(kWords)>;

constexpr int32_t kMagnitudeBits = 0x7fffffff;

HWY_INLINE Words word(int32_t value) { return hn::Set(kWords, value); }

/// A vector's count of a narrow type.
template <typename T>
HWY_INLINE auto load_as(const std::byte* from) {
  return hn::LoadU(hn::Rebind<T, Floats>(), reinterpret_cast<const T*>(from));
}

/// Drops the low bits, rounding to the nearest even. Highway's own conversions to 16 bits truncate.
template <int Bits>
HWY_INLINE Words round_off(Words x) {
  return hn::ShiftRight<Bits>(x + word((1 << (Bits - 1)) - 1) + (hn::ShiftRight<Bits>(x) & word(1)));
}

// A format reads one vector of columns from `kBytes` bytes for each, which hold `kRows` rows.

struct F16 {
  static constexpr int64_t kBytes = 2;
  static constexpr int kRows = 1;

  static HWY_INLINE V read(const std::byte* from, int /*row*/) {
    return hn::PromoteTo(kFloats, load_as<hwy::float16_t>(from));
  }

  static HWY_INLINE Words encode(Words magnitude) {
    const Words normal = round_off<13>(magnitude - word((127 - 15) << 23));
    // The last bit of a sum with 0.5 weighs as much as that of a subnormal float16, so the addition does the rounding.
    const V x = hn::BitCast(kFloats, magnitude);
    const Words subnormal = hn::BitCast(kWords, x + splat(0.5F)) - word(std::bit_cast<int32_t>(0.5F));
    return hn::IfThenElse(magnitude < word(std::bit_cast<int32_t>(0x1p-14F)), subnormal, normal);
  }
};

struct BF16 {
  static constexpr int64_t kBytes = 2;
  static constexpr int kRows = 1;

  static HWY_INLINE V read(const std::byte* from, int /*row*/) {
    return hn::PromoteTo(kFloats, load_as<hwy::bfloat16_t>(from));
  }

  static HWY_INLINE Words encode(Words magnitude) { return round_off<16>(magnitude); }
};

struct Int8 {
  static constexpr int64_t kBytes = 1;
  static constexpr int kRows = 1;

  static HWY_INLINE V read(const std::byte* from, int /*row*/) {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kWords, load_as<int8_t>(from)));
  }
};

struct Int4 {
  static constexpr int64_t kBytes = 1;
  static constexpr int kRows = 2;

  static HWY_INLINE V read(const std::byte* from, int row) {
    const Words pair = hn::PromoteTo(kWords, load_as<int8_t>(from));
    return hn::ConvertTo(kFloats, row == 0 ? hn::ShiftRight<28>(hn::ShiftLeft<28>(pair)) : hn::ShiftRight<4>(pair));
  }
};

template <typename Format>
constexpr bool kIsScaled = Format::kBytes == 1;

template <typename Format>
void narrow(const float* from, uint16_t* to, int64_t count) {
  const hn::Rebind<uint16_t, Floats> halves;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Words bits = hn::BitCast(kWords, load(from + i));
    const Words sign = hn::ShiftRight<16>(bits) & word(0x8000);
    hn::StoreU(hn::DemoteTo(halves, sign | Format::encode(bits & word(kMagnitudeBits))), halves, to + i);
  }
}

/// Walks over a slab in runs of rows that share a header.
template <typename Format>
struct Run {
  const std::byte* header;
  const std::byte* values;
  int64_t first = 0;  ///< Among the slab's rows.
  int64_t rows;

  HWY_INLINE explicit Run(const NarrowSlab& slab) {
    const int64_t into_block = slab.first_row % slab.format.block;
    header = slab.panel + (slab.format.bytes_before(slab.first_row - into_block) * slab.width);
    values = header + ((slab.format.header_bytes() + bytes_of(into_block)) * slab.width);
    rows = std::min(slab.format.block - into_block, slab.rows);
  }

  HWY_INLINE void advance(const NarrowSlab& slab) {
    header = values + (bytes_of(rows) * slab.width);
    values = header + (slab.format.header_bytes() * slab.width);
    first += rows;
    rows = std::min(slab.format.block, slab.rows - first);
  }

  /// The scales come first, and then the zero points.
  HWY_INLINE V parameters(int64_t index) const { return load(reinterpret_cast<const float*>(header) + index); }

  static HWY_INLINE int64_t bytes_of(int64_t rows) { return rows * Format::kBytes / Format::kRows; }
};

template <typename Format, bool ZeroPoints>
void widen(const NarrowSlab& slab, float* to) {
  const int64_t width = slab.width;
  for (Run<Format> run(slab); run.rows > 0; run.advance(slab)) {
    for (int64_t column = 0; column < width; column += kLanes) {
      const V scale = kIsScaled<Format> ? run.parameters(column) : splat(1);
      const V zero = ZeroPoints ? run.parameters(width + column) : splat(0);
      const std::byte* from = run.values + (column * Format::kBytes);
      float* out = to + (run.first * width) + column;
#pragma GCC unroll 4
      for (int64_t k = 0; k < run.rows; k += Format::kRows, from += width * Format::kBytes) {
        V x[Format::kRows];
        STRETTO_UNROLL
        for (int row = 0; row < Format::kRows; ++row) x[row] = Format::read(from, row);
        STRETTO_UNROLL
        for (int row = 0; row < Format::kRows; ++row, out += width) {
          if constexpr (ZeroPoints) x[row] = x[row] - zero;
          store(kIsScaled<Format> ? x[row] * scale : x[row], out);
        }
      }
    }
  }
}

/// The sums of one run, before they are scaled.
template <typename Format, bool ZeroPoints, int Rows>
struct RunSums {
  static constexpr int kStep = 4;
  // Two multiply-adds start in each cycle and take four, so the weights' rows take turns among sets of sums.
  static constexpr int kSets = std::max(8 / (Rows * kTileVectors), 1);

  Tile<kSets * Rows, kTileVectors> sets;
  V zeros[kTileVectors];

  HWY_INLINE explicit RunSums(const Run<Format>& run) {
    STRETTO_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      zeros[v] = ZeroPoints ? run.parameters(kPanelWidth + (v * kLanes)) : splat(0);
    }
  }

  /// Adds `Count` rows of weights, from `values` on, times the elements from `k` on of each of `x`.
  template <int Count>
  HWY_INLINE void add(const float* const (&x)[Rows], int64_t k, const std::byte* values) {
    STRETTO_UNROLL
    for (int i = 0; i < Count; ++i) {
      STRETTO_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        const int64_t at = ((i / Format::kRows * kPanelWidth) + (v * kLanes)) * Format::kBytes;
        V weights = Format::read(values + at, i % Format::kRows);
        if constexpr (ZeroPoints) weights = weights - zeros[v];
        STRETTO_UNROLL
        for (int r = 0; r < Rows; ++r) multiply_add(splat(x[r][k + i]), weights, sets.sums[(i % kSets * Rows) + r][v]);
      }
    }
  }

  /// What lies `ahead` bytes further on is fetched meanwhile.
  HWY_INLINE void add_run(const float* const (&x)[Rows], const Run<Format>& run, ptrdiff_t ahead) {
    constexpr int64_t kRowBytes = kPanelWidth * Format::kBytes;
    constexpr int64_t kStepBytes = kStep / Format::kRows * kRowBytes;
    const std::byte* values = run.values;
    const int64_t end = run.first + run.rows;
    int64_t k = run.first;
    for (; k + kStep <= end; k += kStep, values += kStepBytes) {
      STRETTO_UNROLL
      for (int64_t line = 0; line < kStepBytes; line += kCacheLine) __builtin_prefetch(values + ahead + line, 0, 2);
      add<kStep>(x, k, values);
    }
    for (; k + Format::kRows <= end; k += Format::kRows, values += kRowBytes) add<Format::kRows>(x, k, values);
    if (Format::kRows > 1 && k < end) add<1>(x, k, values);
  }

  HWY_INLINE void add_to(Tile<Rows, kTileVectors>& total, const Run<Format>& run) const {
    STRETTO_UNROLL
    for (int i = 0; i < Rows * kTileVectors; ++i) {
      const int r = i / kTileVectors;
      const int v = i % kTileVectors;
      V sum = sets.sums[r][v];
      STRETTO_UNROLL
      for (int set = 1; set < kSets; ++set) sum = sum + sets.sums[(set * Rows) + r][v];
      V& into = total.sums[r][v];
      into = kIsScaled<Format> ? hn::MulAdd(sum, run.parameters(v * kLanes), into) : into + sum;
    }
  }
};

template <typename Format, bool ZeroPoints, int Rows = kDirectRows>
HWY_NOINLINE void multiply(const PanelProduct& p, const NarrowSlab& slab) {
  if constexpr (Rows > 1) {
    if (p.row_count < Rows) return multiply<Format, ZeroPoints, Rows - 1>(p, slab);
  }
  const float* x[Rows];
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) x[r] = p.rows[r] + p.segments[0].offset;
  // The next slab is fetched at the pace at which this one is read.
  const ptrdiff_t ahead = static_cast<const std::byte*>(p.next_panel) - slab.panel -
                          (slab.format.bytes_before(slab.first_row) * kPanelWidth);
  Tile<Rows, kTileVectors> total;
  for (Run<Format> run(slab); run.rows > 0; run.advance(slab)) {
    constexpr int64_t kHeaderBytes = kIsScaled<Format> ? (ZeroPoints ? 2 : 1) * kPanelWidth * sizeof(float) : 0;
    STRETTO_UNROLL
    for (int64_t line = 0; line < kHeaderBytes; line += kCacheLine) __builtin_prefetch(run.header + ahead + line, 0, 2);
    RunSums<Format, ZeroPoints, Rows> sums(run);
    sums.add_run(x, run, ahead);
    sums.add_to(total, run);
  }
  total.template finish<false>(p, 0);
}

/// Magnitudes are ordered as their bits are, with NaN last.
float largest_magnitude(const std::byte* floats, int64_t count) {
  // They may be misaligned, so they pass through the stack.
  alignas(64) float block[64 * kLanes];
  Words largest = word(0);
  for (int64_t first = 0; first < count; first += std::ssize(block)) {
    const int64_t length = std::min(std::ssize(block), count - first);
    std::memcpy(block, floats + (first * sizeof(float)), length * sizeof(float));
    for (int64_t i = 0; i < length; i += kLanes) {
      const V next = i + kLanes <= length ? load(block + i) : load_first(block + i, length - i);
      largest = hn::Max(largest, hn::BitCast(kWords, next) & word(kMagnitudeBits));
    }
  }
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kWords, largest)));
}

template <typename Format>
constexpr NarrowKernels kOfHalves{narrow<Format>, widen<Format, false>, multiply<Format, false>};
template <typename Format, bool ZeroPoints>
constexpr NarrowKernels kOfIntegers{nullptr, widen<Format, ZeroPoints>, multiply<Format, ZeroPoints>};

constexpr NarrowTable kTable{{{{kOfHalves<F16>, {}},
                               {kOfHalves<BF16>, {}},
                               {kOfIntegers<Int8, false>, kOfIntegers<Int8, true>},
                               {kOfIntegers<Int4, false>, kOfIntegers<Int4, true>}}},
                             largest_magnitude};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const NarrowTable& narrow_table(Isa isa) { return STRETTO_DISPATCH(isa, kTable); }
}  // namespace stretto::cpu
#endif
