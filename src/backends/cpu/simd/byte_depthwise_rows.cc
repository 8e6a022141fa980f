#include "backends/cpu/simd/byte_depthwise_rows.h"

#include <hwy/base.h>

#include <algorithm>

#include "base/processor.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define STRETTO_UNROLL _Pragma("GCC unroll 16")

namespace stretto::cpu {
namespace {

HWY_PUSH_ATTRIBUTES("avx2,avx512f,avx512bw,avx512vnni")

constexpr int64_t kLanes = 16;

/// Slides along a row, for one vector of channels. A lane holds four bytes from one column of the window.
template <int Size>
class Window {
 public:
  HWY_INLINE Window(const DepthwiseRow& row, int64_t channel)
      : row_(row),
        channel_(channel),
        flip_(_mm512_set1_epi8(static_cast<char>(row.flip))),
        padding_(_mm512_set1_epi8(static_cast<char>(row.padding))),
        spread_(_mm512_mullo_epi32(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                                   _mm512_set1_epi32(0x01010101))),
        start_(_mm512_loadu_si512(row.start + channel)) {
    STRETTO_UNROLL
    for (int i = 0; i < kGroups * Size; ++i) {
      weights_[i] = _mm512_loadu_si512(row.weights + (((i * row.channels) + channel) * 4));
      columns_[i] = padding_;
    }
  }

  /// Drops the first column, and takes in the image's column `x` as the last.
  HWY_INLINE void take(int64_t x) {
    STRETTO_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      STRETTO_UNROLL
      for (int i = group * Size; i < ((group + 1) * Size) - 1; ++i) columns_[i] = columns_[i + 1];
      const bool inside = static_cast<uint64_t>(x) < static_cast<uint64_t>(row_.width);
      columns_[((group + 1) * Size) - 1] = _mm512_xor_si512(HWY_LIKELY(inside) ? column(group, x) : padding_, flip_);
    }
  }

  HWY_INLINE __m512i sums() const {
    __m512i sums = start_;
    STRETTO_UNROLL
    for (int i = 0; i < kGroups * Size; ++i) sums = _mm512_dpbusd_epi32(sums, columns_[i], weights_[i]);
    return sums;
  }

 private:
  static constexpr int kGroups = (Size + 3) / 4;

  /// A shuffle stays within 16 bytes, so each such part first gets all the channels.
  HWY_INLINE __m512i channels_of(int y, int64_t x) const {
    const uint8_t* from = row_.rows[y] + (x * row_.channels) + channel_;
    return _mm512_maskz_broadcast_i32x4(0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  }

  HWY_INLINE __m512i column(int group, int64_t x) const {
    constexpr uint64_t kFirstOfEachLane = 0x1111111111111111;
    __m512i bytes = _mm512_shuffle_epi8(channels_of(4 * group, x), spread_);
    STRETTO_UNROLL
    for (int i = 1; i < 4; ++i) {
      if ((4 * group) + i >= Size) continue;
      bytes = _mm512_mask_shuffle_epi8(bytes, kFirstOfEachLane << i, channels_of((4 * group) + i, x), spread_);
    }
    return bytes;
  }

  const DepthwiseRow& row_;
  int64_t channel_;
  __m512i flip_;
  __m512i padding_;
  __m512i spread_;
  __m512i start_;
  __m512i weights_[kGroups * Size];
  __m512i columns_[kGroups * Size];
};

template <int Size, int Stride>
void convolve(const DepthwiseRow& shared) {
  const DepthwiseRow row = shared;  // No store can change a local copy, so its fields stay in registers.
  for (int64_t next = 0; next < row.channels; next += kLanes) {
    const int64_t channel = std::min(next, row.channels - kLanes);  // The last vector overlaps the one before.
    Window<Size> window(row, channel);
    int64_t x = -row.pad_left;
    STRETTO_UNROLL
    for (int i = Stride; i < Size; ++i) window.take(x++);
    for (int64_t pixel = 0; pixel < row.pixels; ++pixel) {
      STRETTO_UNROLL
      for (int i = 0; i < Stride; ++i) window.take(x++);
      _mm512_storeu_si512(row.sums + (pixel * row.channels) + channel, window.sums());
    }
  }
}

constexpr DepthwiseFunction kBySizeAndStride[2][2] = {{convolve<3, 1>, convolve<3, 2>},
                                                      {convolve<5, 1>, convolve<5, 2>}};

HWY_POP_ATTRIBUTES

}  // namespace

DepthwiseFunction depthwise_dot_kernel(Isa isa, int64_t size, int64_t stride) {
  static const bool kHasDots = dot_extensions().avx512_vnni;
  const bool common = (size == 3 || size == 5) && stride <= 2;
  return isa == Isa::kAvx512 && kHasDots && common ? kBySizeAndStride[size == 5 ? 1 : 0][stride - 1] : nullptr;
}

}  // namespace stretto::cpu

#else

namespace stretto::cpu {
DepthwiseFunction depthwise_dot_kernel(Isa /*isa*/, int64_t /*size*/, int64_t /*stride*/) { return nullptr; }
}  // namespace stretto::cpu

#endif
