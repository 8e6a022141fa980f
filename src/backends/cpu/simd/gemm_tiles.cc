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
    asm("" : "+r"(address));  // Cheaper to carry along than to multiply out after each loop.
  }
};

/// The cache lines in a row of a panel.
template <int Vectors>
constexpr int kRowLines = ceil_div(Vectors * kLanes * int64_t{sizeof(float)}, kCacheLine);

/// The work around a tile's loop is a fifth of a shallow product's time, so the usual case has code of its own.
enum class Form {
  kPlain,   ///< Whole vectors, and one segment of whole unrolled iterations.
  kWhole,   ///< Whole vectors.
  kRagged,  ///< Anything.
};

template <int Rows, int Vectors, Form Kind>
HWY_INLINE void multiply_tile(const PanelProduct& p, Segment first, int64_t first_row, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = Vectors * kLanes;
  const float* rows[Rows];
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = p.rows[first_row + r];
  Tile<Rows, Vectors> tile;
  const float* panel = p.panel;
  for (const Segment& segment : Kind == Form::kPlain ? std::span<const Segment>(&first, 1) : p.segments) {
    // The odd elements come first, so that nothing has to be worked out from where the loops ended.
    const int64_t odd = Kind == Form::kPlain ? 0 : segment.length & (kUnroll - 1);
    for (int64_t i = 0; i < odd; ++i) tile.add_product(rows, segment.offset + i, panel + (i * kWidth));
    const float* row = panel + (odd * kWidth);
    for (int64_t k = segment.offset + odd; k != segment.offset + segment.length;
         k += kUnroll, row += kUnroll * kWidth) {
      prefetcher.advance<kRowLines<Vectors>>();
      STRETTO_UNROLL
      for (int64_t u = 0; u < kUnroll; ++u) tile.add_product(rows, k + u, row + (u * kWidth));
    }
    panel += segment.length * kWidth;
  }

  tile.template finish<Kind == Form::kRagged && (kLanes > 1), Kind == Form::kPlain>(p, first_row);
}

/// `tiles` tiles of `count` rows each.
template <int Rows, int Vectors, Form Kind>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, int64_t first_row, int64_t count, int64_t tiles,
                                 Prefetcher& shared) {
  if constexpr (Rows > 1) {
    if (count < Rows) return multiply_tiles<Rows - 1, Vectors, Kind>(p, first_row, count, tiles, shared);
  }
  const Segment first = Kind == Form::kPlain ? p.segments[0] : Segment{};
  Prefetcher prefetcher = shared;  // A local copy stays in registers.
  for (int64_t i = 0; i < tiles; ++i) multiply_tile<Rows, Vectors, Kind>(p, first, first_row + (i * Rows), prefetcher);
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
  const bool plain = p.segments.size() == 1 && p.segments[0].length % kUnroll == 0;
  const auto run = p.columns < Vectors * kLanes ? multiply_tiles<kTileRows, Vectors, Form::kRagged>
                   : plain                      ? multiply_tiles<kTileRows, Vectors, Form::kPlain>
                                                : multiply_tiles<kTileRows, Vectors, Form::kWhole>;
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
