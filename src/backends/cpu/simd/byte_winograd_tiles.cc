#include "backends/cpu/simd/byte_winograd_tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_winograd_tiles.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

template <typename Vector>
HWY_INLINE void spread(Vector& a, Vector& b, Vector& c, Vector& d) {
  const Vector second = b;
  a = a - c;
  d = b - d;
  b = b + c;
  c = c - second;
}

void transform_input(const TileRun& shared, const uint8_t* image, uint8_t flip, int16_t zero, int16_t* points) {
  const TileRun run = shared;  // No store can change a local copy, so its fields stay in registers.
  const hn::ScalableTag<int16_t> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const auto flips = hn::Set(bytes, flip);
  const auto zeros = hn::Set(d, static_cast<int16_t>(4 * zero));
  for (int64_t tile = 0; tile < run.tiles; ++tile, image += 2 * run.pixel_stride, points += run.tile_stride) {
    for (int64_t channel = 0; channel < run.channels; channel += hn::MaxLanes(d)) {
      hn::Vec<decltype(d)> x[4][4];
      STRETTO_UNROLL
      for (int i = 0; i < 4; ++i) {
        STRETTO_UNROLL
        for (int j = 0; j < 4; ++j) {
          const uint8_t* pixel = image + (i * run.line_stride) + (j * run.pixel_stride);
          x[i][j] = hn::PromoteTo(d, hn::Xor(hn::LoadU(bytes, pixel + channel), flips));
        }
        spread(x[i][0], x[i][1], x[i][2], x[i][3]);
      }
      STRETTO_UNROLL
      for (int j = 0; j < 4; ++j) {
        spread(x[0][j], x[1][j], x[2][j], x[3][j]);
        // The zero point cancels in every difference, which leaves the one point that is a sum of sums.
        if (j == 1) x[1][1] = x[1][1] - zeros;
        STRETTO_UNROLL
        for (int i = 0; i < 4; ++i) hn::StoreU(x[i][j], d, points + (((4 * i) + j) * run.point_stride) + channel);
      }
    }
  }
}

void transform_output(const TileRun& shared, const int32_t* points, int32_t* image) {
  const TileRun run = shared;
  const hn::ScalableTag<int32_t> d;
  for (int64_t tile = 0; tile < run.tiles; ++tile, image += 2 * run.pixel_stride, points += run.tile_stride) {
    for (int64_t channel = 0; channel < run.channels; channel += kLanes) {
      hn::Vec<decltype(d)> halves[2][4];
      STRETTO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int32_t* row = points + (4 * i * run.point_stride) + channel;
        const auto second = hn::LoadU(d, row + run.point_stride);
        const auto third = hn::LoadU(d, row + (2 * run.point_stride));
        halves[0][i] = hn::LoadU(d, row) + second + third;
        halves[1][i] = second - third - hn::LoadU(d, row + (3 * run.point_stride));
      }
      STRETTO_UNROLL
      for (int j = 0; j < 2; ++j) {
        const auto& column = halves[j];
        int32_t* pixel = image + (j * run.pixel_stride) + channel;
        hn::StoreU(hn::ShiftRight<2>(column[0] + column[1] + column[2]), d, pixel);
        hn::StoreU(hn::ShiftRight<2>(column[1] - column[2] - column[3]), d, pixel + run.line_stride);
      }
    }
  }
}

constexpr ByteWinogradKernels kKernels{transform_input, transform_output};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const ByteWinogradKernels& byte_winograd_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
