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

  template <int Lines>
  HWY_INLINE void advance() {
    STRETTO_UNROLL
    for (int i = 0; i < Lines; ++i) __builtin_prefetch(reinterpret_cast<const char*>(address) + (i * kCacheLine), 0, 2);
    address += step;
  }
};

/// The cache lines in a row of a tile or of its panel.
template <int Vectors>
constexpr int kRowLines = ceil_div(Vectors * kLanes * int64_t{sizeof(float)}, kCacheLine);

/// One row of the epilogue's operands.
template <int Vectors>
HWY_INLINE void prefetch_row(const PanelProduct& p, int64_t row) {
  const auto fetch = [](const float* first) {
    STRETTO_UNROLL
    for (int i = 0; i < kRowLines<Vectors>; ++i) __builtin_prefetch(first + (i * kCacheLine / sizeof(float)));
  };
  fetch(p.out + (row * p.out_stride));
  if (p.residual != nullptr) fetch(p.residual + (row * p.out_stride));
}

template <int Rows, int Vectors, bool Ragged>
HWY_INLINE void multiply_tile(const PanelProduct& p, int64_t first_row, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = Vectors * kLanes;
  // The epilogue's operands arrive while the sums are made. All at once, wide rows would be more lines than a core
  // can wait for, so then each of the first iterations asks for one.
  const int64_t spread =
      kRowLines<Vectors> > 1 && !p.segments.empty() ? std::min<int64_t>(p.segments[0].length / kUnroll, Rows) : 0;
  for (int64_t r = spread; r < Rows; ++r) prefetch_row<Vectors>(p, first_row + r);
  int64_t fetched = 0;

  const float* rows[Rows];
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = p.rows[first_row + r];
  Tile<Rows, Vectors> tile;
  const float* panel = p.panel;
  for (const Segment& segment : p.segments) {
    int64_t k = segment.offset;
    const int64_t end = k + segment.length;
    for (; k + kUnroll <= end; k += kUnroll, panel += kUnroll * kWidth) {
      prefetcher.advance<kRowLines<Vectors>>();
      if (fetched < spread) prefetch_row<Vectors>(p, first_row + fetched++);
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
                        std::min(ceil_div(bytes_per_iteration, tiles), kRowLines<Vectors> * kCacheLine)};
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
