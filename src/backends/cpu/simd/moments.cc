#include "backends/cpu/simd/moments.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/moments.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

/// Two passes, since the mean of squares less the squared mean would cancel where the mean is large.
template <int Lanes, int Vectors>
HWY_INLINE void measure_strip(const float* x, int64_t rows, int64_t stride, float* means, float* squares) {
  const hn::CappedTag<float, Lanes> d;
  hn::Vec<decltype(d)> centers[Vectors];
  hn::Vec<decltype(d)> sums[Vectors];
  const float* const end = x + ((rows - 1) * stride);
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) centers[v] = sums[v] = hn::Zero(d);
  // Summing distances from the last row keeps the sums small too.
  for (const float* row = x; row != end; row += stride) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) centers[v] += hn::LoadU(d, row + (v * Lanes)) - hn::LoadU(d, end + (v * Lanes));
  }
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    centers[v] = hn::LoadU(d, end + (v * Lanes)) + (centers[v] / hn::Set(d, static_cast<float>(rows)));
  }
  for (int64_t row = 0; row < rows; ++row) {
    STRETTO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto distance = hn::LoadU(d, x + (row * stride) + (v * Lanes)) - centers[v];
      sums[v] = hn::MulAdd(distance, distance, sums[v]);
    }
  }
  STRETTO_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    hn::StoreU(centers[v], d, means + (v * Lanes));
    hn::StoreU(sums[v], d, squares + (v * Lanes));
  }
}

void measure(const float* x, int64_t rows, int64_t columns, float* means, float* squares) {
  int64_t i = 0;
  for (; i + (4 * kLanes) <= columns; i += 4 * kLanes)
    measure_strip<kLanes, 4>(x + i, rows, columns, means + i, squares + i);
  for (; columns >= kLanes && i < columns; i += kLanes) {
    const int64_t at = std::min(i, columns - kLanes);
    measure_strip<kLanes, 1>(x + at, rows, columns, means + at, squares + at);
  }
  for (; i < columns; ++i) measure_strip<1, 1>(x + i, rows, columns, means + i, squares + i);
}

struct Normalize {
  HWY_INLINE V operator()(V x, V mean, V factor, V bias) const { return hn::MulAdd(x - mean, factor, bias); }
};

void normalize(const float* x, int64_t rows, int64_t columns, const ColumnAffine& affine, float* out) {
  for (int64_t row = 0; row < rows; ++row) {
    map(columns, out + (row * columns), Normalize(), x + (row * columns), affine.means, affine.factors, affine.biases);
  }
}

constexpr MomentKernels kKernels{measure, normalize};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const MomentKernels& moment_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
