// A tile of a product's sums, held in registers. Highway includes this once for each target, hence the unusual guard.
#if defined(STRETTO_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_TILE_INL_H
#undef STRETTO_SIMD_TILE_INL_H
#else
#define STRETTO_SIMD_TILE_INL_H
#endif

#include "backends/cpu/simd/gemm_tiles.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {

// The sums, one row of the panel and a broadcast must fit the registers: 6 x 2 + 3 of 16, or 6 x 4 + 5 of 32.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;
inline constexpr int64_t kCacheLine = 64;

static_assert(kPanelWidth <= kMaxPanelWidth);

/// sum += a * b.
HWY_INLINE void multiply_add(V a, V b, V& sum) {
#if HWY_TARGET == HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL && HWY_NATIVE_FMA
  // Left to choose among the three forms of the instruction, GCC moves the sums from register to register, and with
  // only one to spare, spills one in the unrolled loop.
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <int Rows, int Vectors>
struct Tile {
  V sums[Rows][Vectors];

  /// Vector `v` of a row. If `Ragged`, the last one has only `tail` columns.
  template <bool Ragged>
  static HWY_INLINE V read(const float* row, int v, int64_t tail) {
    return Ragged && v == Vectors - 1 ? load_first(row + (v * kLanes), tail) : load(row + (v * kLanes));
  }

  HWY_INLINE Tile() {
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r) {
      STRETTO_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = splat(0);
    }
  }

  HWY_INLINE void add_product(const float* const (&rows)[Rows], int64_t k, const float* panel_row) {
    V weights[Vectors];
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) weights[v] = load(panel_row + (v * kLanes));
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const V x = splat(rows[r][k]);
      STRETTO_UNROLL
      for (int v = 0; v < Vectors; ++v) multiply_add(x, weights[v], sums[r][v]);
    }
  }

  template <bool Ragged>
  HWY_INLINE void add(const float* from, int64_t stride, int64_t tail) {
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r, from += stride) {
      STRETTO_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = sums[r][v] + read<Ragged>(from, v, tail);
    }
  }

  HWY_INLINE void clamp_to(V low, V high) {
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r) {
      STRETTO_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = clamp(sums[r][v], low, high);
    }
  }

  /// Each vector is stored as soon as it is ready, so that the stores drain while the next tile begins.
  template <bool Ragged, bool Adds, bool Clamps>
  HWY_INLINE void write(const PanelProduct& p, int64_t first_row, const float* addend, int64_t addend_stride) const {
    const int64_t tail = p.columns - ((Vectors - 1) * kLanes);
    const int64_t stride = p.out_stride;
    const V low = splat(p.low);
    const V high = splat(p.high);
    float* to = p.out + (first_row * stride);
    STRETTO_UNROLL
    for (int r = 0; r < Rows; ++r, to += stride) {
      STRETTO_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        V x = sums[r][v];
        if constexpr (Adds) x = x + read<Ragged>(addend, v, tail);
        if constexpr (Clamps) x = clamp(x, low, high);
        Ragged&& v == Vectors - 1 ? store_first(x, to + (v * kLanes), tail) : store(x, to + (v * kLanes));
      }
      if constexpr (Adds) addend += addend_stride;
    }
  }

  /// The epilogue of the product's rows from `first_row` on. A `Quick` one takes more code.
  template <bool Ragged, bool Quick = false>
  HWY_INLINE void finish(const PanelProduct& p, int64_t first_row) {
    const int64_t tail = p.columns - ((Vectors - 1) * kLanes);
    if (p.start != nullptr) {
      const float* start = p.start + (first_row * p.start_stride);
      if (Quick && p.residual == nullptr) {
        return p.clamps ? write<Ragged, true, true>(p, first_row, start, p.start_stride)
                        : write<Ragged, true, false>(p, first_row, start, p.start_stride);
      }
      add<Ragged>(start, p.start_stride, tail);
    }
    if (p.residual != nullptr) add<Ragged>(p.residual + (first_row * p.out_stride), p.out_stride, tail);
    if (p.clamps && Quick) return write<Ragged, false, true>(p, first_row, nullptr, 0);
    if (p.clamps) clamp_to(splat(p.low), splat(p.high));
    write<Ragged, false, false>(p, first_row, nullptr, 0);
  }
};

}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
