#include "backends/cpu/simd/gemm_tiles.h"

#include <algorithm>

#include "base/ints.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kUnroll = 4;

/// Walks over the next panel, one step for each unrolled iteration, so that fetching it is spread over the whole
/// product.
struct Prefetcher {
  uintptr_t address;
  int64_t step;
};

template <int Rows, int Vectors>
HWY_INLINE void prefetch_tile(const float* first, int64_t stride) {
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r, first += stride) {
    STRETTO_UNROLL
    for (int64_t column = 0; column < Vectors * kLanes; column += kCacheLine / sizeof(float))
      __builtin_prefetch(first + column);
  }
}

template <int Rows, int Vectors, bool Ragged>
HWY_INLINE void multiply_tile(const PanelProduct& p, int64_t first_row, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = Vectors * kLanes;
  const int64_t at = first_row * p.out_stride;
  // The epilogue's operands arrive while the sums are made.
  prefetch_tile<Rows, Vectors>(p.out + at, p.out_stride);
  if (p.residual != nullptr) prefetch_tile<Rows, Vectors>(p.residual + at, p.out_stride);

  const float* rows[Rows];
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = p.rows[first_row + r];
  Tile<Rows, Vectors> tile;
  const float* panel = p.panel;
  for (const Segment& segment : p.segments) {
    int64_t k = segment.offset;
    const int64_t end = k + segment.length;
    for (; k + kUnroll <= end; k += kUnroll, panel += kUnroll * kWidth) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetcher.address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      prefetcher.address += prefetcher.step;
      STRETTO_UNROLL
      for (int64_t u = 0; u < kUnroll; ++u) tile.add_product(rows, k + u, panel + (u * kWidth));
    }
    for (; k < end; ++k, panel += kWidth) tile.add_product(rows, k, panel);
  }

  tile.template finish<Ragged>(p, first_row);
}

/// `tiles` tiles of `count` rows each.
template <int Rows, int Vectors, bool Ragged>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, int64_t first_row, int64_t count, int64_t tiles,
                                 Prefetcher& shared) {
  if constexpr (Rows > 1) {
    if (count < Rows) return multiply_tiles<Rows - 1, Vectors, Ragged>(p, first_row, count, tiles, shared);
  }
  Prefetcher prefetcher = shared;  // A local copy stays in registers.
  for (int64_t i = 0; i < tiles; ++i) multiply_tile<Rows, Vectors, Ragged>(p, first_row + (i * Rows), prefetcher);
  shared = prefetcher;
}

template <int Vectors = kTileVectors>
void multiply(const PanelProduct& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes) return multiply<Vectors - 1>(p);
  }
  // Tiles of nearly equal height: one of a row or two would wait on the latency of its few sums.
  const int64_t tiles = ceil_div(p.row_count, kTileRows);
  const int64_t height = p.row_count / tiles;
  const int64_t taller = p.row_count % tiles;

  const int64_t bytes_per_iteration = kUnroll * Vectors * kLanes * p.next_bits / 8;
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(p.next_panel),
                        std::min(ceil_div(bytes_per_iteration, tiles), kCacheLine)};
  const auto run = p.columns < Vectors * kLanes ? multiply_tiles<kTileRows, Vectors, (kLanes > 1)>
                                                : multiply_tiles<kTileRows, Vectors, false>;
  if (taller > 0) run(p, 0, height + 1, taller, prefetcher);
  run(p, taller * (height + 1), height, tiles - taller, prefetcher);
}

constexpr GemmKernels kKernels{kLanes, kTileRows, kPanelWidth, multiply<>};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const GemmKernels& gemm_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
