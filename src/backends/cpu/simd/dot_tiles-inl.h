// The loops of an int8 micro-kernel. dot_tiles.cc includes this once for each kernel, in a namespace that has:
//   Sums, kLanes, load_sums      a vector of int32
//   kTileRows, kTileVectors      the size of a tile
//   kGroup, kBudgetedGroups, kInput   as in DotKernels
//   load_weights, broadcast      a group for each lane, from int8 or int16; and one group of a left row in every lane
//   add_dots                     adds each lane's products to its sum; if budgeted, also those of two groups at once

using Input = std::conditional_t<kInput == DotInput::kInt16, int16_t, int8_t>;

template <typename Vector>
STRETTO_INLINE void store(void* to, Vector x) {
  std::memcpy(to, &x, sizeof x);
}

constexpr int kStepGroups = std::max(kBudgetedGroups, 1);
constexpr int64_t kStepDepth = kStepGroups * kGroup;
constexpr int64_t kUnroll = 4 / kStepGroups;
using Prefetcher = PanelWalk<ceil_div(kTileVectors* int64_t{sizeof(Sums)}, kCacheLine)>;

template <int Rows, int Vectors, typename Weight>
STRETTO_INLINE void add_step(Sums (&sums)[Rows][Vectors], const Input* const (&rows)[Rows], int64_t k,
                             const Weight* panel) {
  decltype(load_weights(panel)) weights[kStepGroups * Vectors];
  STRETTO_UNROLL
  for (int i = 0; i < kStepGroups * Vectors; ++i) weights[i] = load_weights(panel + (i * kLanes * kGroup));
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const auto x = broadcast(rows[r] + k);
    [[maybe_unused]] const auto last = broadcast(rows[r] + k + kStepDepth - kGroup);
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (kStepGroups == 2) {
        add_dots(x, weights[v], last, weights[Vectors + v], sums[r][v]);
      } else {
        add_dots(x, weights[v], sums[r][v]);
      }
    }
  }
}

template <int Rows, int Vectors>
STRETTO_INLINE void add_excess(Sums (&sums)[Rows][Vectors], const Input* const (&rows)[Rows], const Excess& excess) {
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    for (int64_t i = excess.starts[v]; i < excess.starts[v + 1]; ++i) {
      const auto weights = load_weights(excess.weights + (i * kLanes * kGroup));
      STRETTO_UNROLL
      for (int r = 0; r < Rows; ++r) add_dots(broadcast(rows[r] + excess.depths[i]), weights, sums[r][v]);
    }
  }
}

template <int Rows, int Vectors, typename Weight>
STRETTO_INLINE void multiply_tile(const DotProduct<Weight>& p, int64_t first_row, Prefetcher& prefetcher) {
  constexpr int64_t kStep = Vectors * kLanes * kStepDepth;
  const Input* rows[Rows];
  Sums sums[Rows][Vectors];
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    rows[r] = reinterpret_cast<const Input*>(p.left + ((first_row + r) * p.left_stride));
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = load_sums(p.start + ((first_row + r) * p.start_stride) + (v * kLanes));
    }
  }

  const Weight* panel = p.panel;
  const int64_t depth = p.depth;
  int64_t k = 0;
  for (; k + (kUnroll * kStepDepth) <= depth; k += kUnroll * kStepDepth, panel += kUnroll * kStep) {
    prefetcher.advance();
    STRETTO_UNROLL
    for (int64_t u = 0; u < kUnroll; ++u) add_step(sums, rows, k + (u * kStepDepth), panel + (u * kStep));
  }
  for (; k < depth; k += kStepDepth, panel += kStep) add_step(sums, rows, k, panel);
  if (kBudgetedGroups > 0 && p.excess.starts != nullptr) add_excess(sums, rows, p.excess);

  int32_t* to = p.sums + (first_row * p.sums_stride);
  const int64_t stride = p.sums_stride;
  STRETTO_UNROLL
  for (int r = 0; r < Rows; ++r, to += stride) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) store(to + (v * kLanes), sums[r][v]);
  }
}

/// `tiles` tiles of `count` rows each.
template <int Rows, int Vectors, typename Weight>
[[gnu::noinline]] void multiply_tiles(const DotProduct<Weight>& p, int64_t first_row, int64_t count, int64_t tiles,
                                      Prefetcher& shared) {
  if constexpr (Rows > 1) {
    if (count < Rows) return multiply_tiles<Rows - 1, Vectors>(p, first_row, count, tiles, shared);
  }
  Prefetcher prefetcher = shared;  // A local copy stays in registers.
  for (int64_t i = 0; i < tiles; ++i) multiply_tile<Rows, Vectors>(p, first_row + (i * Rows), prefetcher);
  shared = prefetcher;
}

/// `next_size` is the size of an element of the next panel.
template <typename Weight, int Vectors = kTileVectors>
void multiply_rows(DotProduct<Weight> p, int64_t next_size) {
  if constexpr (Vectors > 1) {
    if (p.columns < Vectors * kLanes) return multiply_rows<Weight, Vectors - 1>(p, next_size);
  }
  if (p.start == nullptr) p.start = kZeros;
  const int64_t tiles = ceil_div(p.rows, kTileRows);
  const int64_t height = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  Prefetcher prefetcher(p.next_panel, kUnroll * kStepDepth * Vectors * kLanes * next_size, tiles);
  if (taller > 0) multiply_tiles<kTileRows, Vectors>(p, 0, height + 1, taller, prefetcher);
  multiply_tiles<kTileRows, Vectors>(p, taller * (height + 1), height, tiles - taller, prefetcher);
}

template <typename Wide>
void multiply_wide(const DotProduct<Wide>& p) {
  multiply_rows(p, sizeof(Wide));
}

template <typename Element>
void multiply(const DotProduct<int8_t>& p) {
  if constexpr (sizeof(Element) > 1) {
    // Widening takes the multiplier's place, so it is done once for all tiles unless there are hardly any.
    if (p.rows > 2 * kTileRows) {
      const int8_t* from = p.panel;
      Element* to = p.room;
      for (const int8_t* end = from + (p.depth * p.columns); from < end;
           from += kLanes * kGroup, to += kLanes * kGroup) {
        store(to, load_weights(from));
      }
      return multiply_rows<Element>({p.left, p.left_stride, p.rows, p.room, p.depth, p.columns, p.sums, p.sums_stride,
                                     p.start, p.start_stride, reinterpret_cast<const Element*>(p.next_panel)},
                                    1);
    }
  }
  multiply_rows(p, 1);
}

template <typename Element>
constexpr DotKernels make_kernels() {
  DotKernels kernels{kLanes, kTileRows, kTileVectors * kLanes, kGroup, kBudgetedGroups, kInput, multiply<Element>};
  if constexpr (sizeof(Element) > 1) kernels.multiply_wide = multiply_wide<Element>;
  return kernels;
}

constexpr DotKernels kKernels = make_kernels<Input>();
