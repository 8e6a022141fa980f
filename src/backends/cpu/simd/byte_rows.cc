#include "backends/cpu/simd/byte_rows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_rows.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> kInts;
using I = hn::Vec<decltype(kInts)>;

/// A vector's worth of bytes, or the first `count` of them.
template <typename Byte>
HWY_INLINE I load_bytes(const Byte* from, int64_t count = kLanes) {
  const hn::Rebind<Byte, Floats> d;
  if (count >= kLanes) return hn::PromoteTo(kInts, hn::LoadU(d, from));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(d, count), d, from));
#else
  Byte lanes[kLanes] = {};
  std::memcpy(lanes, from, count);
  return hn::PromoteTo(kInts, hn::LoadU(d, lanes));
#endif
}

HWY_INLINE V load_floats(const float* from, int64_t count = kLanes) {
  return count >= kLanes ? load(from) : load_first(from, count, 1);
}

HWY_INLINE void store_floats(V x, float* to, int64_t count = kLanes) {
  count >= kLanes ? store(x, to) : store_first(x, to, count);
}

/// The values fit.
template <typename Byte>
HWY_INLINE void store_bytes(I x, Byte* to, int64_t count = kLanes) {
  const hn::Rebind<Byte, Floats> d;
#if HWY_TARGET == HWY_AVX3
  const hn::Vec<decltype(d)> bytes{_mm512_maskz_cvtepi32_epi8(0xffff, x.raw)};
  count >= kLanes ? hn::StoreU(bytes, d, to) : hn::BlendedStore(bytes, hn::FirstN(d, count), d, to);
#else
  if (count >= kLanes) return hn::StoreU(hn::DemoteTo(d, x), d, to);
  Byte lanes[kLanes];
  hn::StoreU(hn::DemoteTo(d, x), d, lanes);
  std::memcpy(to, lanes, count);
#endif
}

/// Two whole vectors, each plus `zero` and then xored with `flip`.
HWY_INLINE void store_byte_pair(I a, I b, int32_t zero, uint8_t flip, uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  // Half the shuffles of two demotions.
  const __m256i words =
      _mm256_add_epi16(_mm256_packs_epi32(a.raw, b.raw), _mm256_set1_epi16(static_cast<int16_t>(zero)));
  const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_xor_si128(_mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)),
                                                                 _mm_set1_epi8(static_cast<char>(flip))));
#elif HWY_TARGET == HWY_AVX3
  const __m512i words =
      _mm512_add_epi16(_mm512_packs_epi32(a.raw, b.raw), _mm512_set1_epi16(static_cast<int16_t>(zero)));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
  const __m512i bytes = _mm512_maskz_permutexvar_epi32(0xffff, order, _mm512_packus_epi16(words, words));
  const hn::Full256<uint8_t> d;
  hn::StoreU(hn::Xor(hn::LowerHalf(d, hn::Vec512<uint8_t>{bytes}), hn::Set(d, flip)), d, to);
#else
  store_bytes(hn::Xor(a + hn::Set(kInts, zero), hn::Set(kInts, flip)), to);
  store_bytes(hn::Xor(b + hn::Set(kInts, zero), hn::Set(kInts, flip)), to + kLanes);
#endif
}

/// Unlike `clamp`, takes NaN to `low`, as no integer can stand for it.
HWY_INLINE I round_within(V x, V low, V high) {
#if HWY_TARGET == HWY_AVX2
  return I{_mm256_cvtps_epi32(hn::Min(hn::Max(x, low), high).raw)};  // Highway's would check the range again.
#elif HWY_TARGET == HWY_AVX3
  return I{_mm512_maskz_cvtps_epi32(0xffff, hn::Min(hn::Max(x, low), high).raw)};
#else
  return hn::NearestInt(hn::Min(hn::IfThenElse(hn::Gt(x, low), x, low), high));
#endif
}

template <typename Element>
void gather(const RowGather& shared) {
  const RowGather g = shared;  // No store can change a local copy, so its fields stay in registers.
  const hn::ScalableTag<Element> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const auto flip = hn::Set(bytes, g.flip);
  for (int64_t row = 0; row < g.row_count; ++row) {
    auto* to = reinterpret_cast<Element*>(g.to + (row * g.to_stride));
    for (const auto [offset, length] : g.segments) {
      const uint8_t* from = g.rows[row] + offset;
      // The last vector runs on into the place of what follows, which then overwrites it.
      const int64_t vectors_end = std::min(length, g.end - from - kStep + 1);
      int64_t i = 0;
      for (; i < vectors_end; i += kStep) {
        const auto x = hn::Xor(hn::LoadU(bytes, from + i), flip);
        if constexpr (sizeof(Element) == 1) {
          hn::StoreU(x, d, to + i);
        } else {
          hn::StoreU(hn::PromoteTo(d, x), d, to + i);
        }
      }
      for (; i < length; ++i) to[i] = static_cast<Element>(from[i] ^ g.flip);
      to += length;
    }
  }
}

void subtract_outer(int32_t* sums, int64_t stride, std::span<const int32_t> by_row,
                    std::span<const int32_t> by_column) {
  const hn::RebindToUnsigned<Floats> d;
  const auto* columns = reinterpret_cast<const uint32_t*>(by_column.data());
  auto* row = reinterpret_cast<uint32_t*>(sums);
  for (const int32_t factor : by_row) {
    for (int64_t j = 0; j < std::ssize(by_column); j += kLanes) {
      hn::StoreU(hn::LoadU(d, row + j) - (hn::Set(d, factor) * hn::LoadU(d, columns + j)), d, row + j);
    }
    row += stride;
  }
}

void sum_columns(const uint8_t* from, int64_t rows, int64_t columns, int64_t stride, uint8_t flip, int32_t* sums) {
  for (int64_t j = 0; j < columns; j += kLanes) hn::StoreU(hn::Zero(kInts), kInts, sums + j);
  for (int64_t i = 0; i < rows; ++i, from += stride) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const I x = hn::Xor(load_bytes(from + j, columns - j), hn::Set(kInts, flip));
      hn::StoreU(hn::LoadU(kInts, sums + j) + x, kInts, sums + j);
    }
  }
}

/// `Residual` is the type of its elements, or void.
template <typename Sum, typename Out, typename Residual, bool RowScales>
class Rescaler {
 public:
  HWY_INLINE explicit Rescaler(const Rescale& r)
      : r_(r),
        low_(splat(r.low)),
        high_(splat(r.high)),
        residual_scale_(splat(r.residual_scale)),
        residual_flip_(hn::Set(kInts, r.residual_flip)) {}

  HWY_INLINE void run() const {
    const auto* sums = static_cast<const Sum*>(r_.sums);
    auto* out = static_cast<Out*>(r_.out);
    for (int64_t row = 0; row < r_.rows; ++row, sums += r_.sums_stride, out += r_.out_stride) {
      const Row from{sums, row * r_.residual_stride, splat(RowScales ? r_.row_scales[row] : 1)};
      int64_t j = 0;
      for (; j + (2 * kLanes) <= r_.columns; j += 2 * kLanes) put_pair(real(from, j), real(from, j + kLanes), out + j);
      for (; j < r_.columns; j += kLanes) put(real(from, j, r_.columns - j), out + j, r_.columns - j);
    }
  }

 private:
  struct Row {
    const Sum* sums;
    int64_t residual;  ///< The index of its first element.
    V scale;
  };

  static HWY_INLINE V floats(const float* sums) { return load(sums); }
  static HWY_INLINE V floats(const int32_t* sums) { return hn::ConvertTo(kFloats, hn::LoadU(kInts, sums)); }

  /// The results at column `j`, before the clamp.
  HWY_INLINE V real(const Row& row, int64_t j, int64_t count = kLanes) const {
    const V sums = RowScales ? floats(row.sums + j) * row.scale : floats(row.sums + j);
    const V y = hn::MulAdd(sums, load(r_.scales + j), load(r_.bias + j));
    if constexpr (std::is_same_v<Residual, uint8_t>) {
      const I steps = hn::Xor(load_bytes(r_.byte_residual + row.residual + j, count), residual_flip_);
      return hn::MulAdd(hn::ConvertTo(kFloats, steps), residual_scale_, y);
    } else if constexpr (std::is_same_v<Residual, float>) {
      return hn::MulAdd(load_floats(r_.float_residual + row.residual + j, count), residual_scale_, y);
    } else {
      return y;
    }
  }

  HWY_INLINE void put(V y, float* to, int64_t count) const { store_floats(clamp(y, low_, high_), to, count); }
  HWY_INLINE void put(V y, uint8_t* to, int64_t count) const {
    store_bytes(hn::Xor(round_within(y, low_, high_) + hn::Set(kInts, r_.zero), hn::Set(kInts, r_.flip)), to, count);
  }

  HWY_INLINE void put_pair(V a, V b, float* to) const {
    put(a, to, kLanes);
    put(b, to + kLanes, kLanes);
  }
  HWY_INLINE void put_pair(V a, V b, uint8_t* to) const {
    store_byte_pair(round_within(a, low_, high_), round_within(b, low_, high_), r_.zero, r_.flip, to);
  }

  const Rescale r_;  ///< No store can change a local copy, so its fields stay in registers.
  V low_;
  V high_;
  V residual_scale_;
  I residual_flip_;
};

template <typename Sum, typename Out, typename Residual>
HWY_NOINLINE void rescale_with(const Rescale& r) {
  r.row_scales != nullptr ? Rescaler<Sum, Out, Residual, true>(r).run() : Rescaler<Sum, Out, Residual, false>(r).run();
}

template <typename Sum, typename Out>
void rescale(const Rescale& r) {
  if (r.byte_residual != nullptr) return rescale_with<Sum, Out, uint8_t>(r);
  r.float_residual != nullptr ? rescale_with<Sum, Out, float>(r) : rescale_with<Sum, Out, void>(r);
}

template <typename Byte, bool Each>
struct Conversion {
  const void* x;
  const float* scales;
  const Byte* zeros;
  V scale;
  V zero;

  HWY_INLINE Conversion(const void* const* in, const op::Unary& attributes)
      : x(in[0]),
        scales(Each ? static_cast<const float*>(in[1]) : nullptr),
        zeros(Each ? static_cast<const Byte*>(in[2]) : nullptr),
        scale(splat(attributes.a)),
        zero(splat(attributes.b)) {}

  HWY_INLINE void move_to(int64_t i, int64_t count) {
    if constexpr (Each) {
      scale = load_floats(scales + i, count);
      if (zeros != nullptr) zero = hn::ConvertTo(kFloats, load_bytes(zeros + i, count));
    }
  }

  HWY_INLINE void step(int64_t i, int64_t count, Byte* out) {
    move_to(i, count);
    const I steps =
        round_within(load_floats(static_cast<const float*>(x) + i, count) / scale,
                     splat(std::numeric_limits<Byte>::min()) - zero, splat(std::numeric_limits<Byte>::max()) - zero);
    store_bytes(steps + round_within(zero, splat(-128), splat(255)), out + i, count);
  }

  HWY_INLINE void step(int64_t i, int64_t count, float* out) {
    move_to(i, count);
    store_floats((hn::ConvertTo(kFloats, load_bytes(static_cast<const Byte*>(x) + i, count)) - zero) * scale, out + i,
                 count);
  }
};

template <typename Byte, typename Out, bool Each>
void convert_row(const void* const* in, void* out, int64_t count, const op::Unary& attributes) {
  Conversion<Byte, Each> conversion(in, attributes);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) conversion.step(i, kLanes, static_cast<Out*>(out));
  if (i < count) conversion.step(i, count - i, static_cast<Out*>(out));
}

constexpr ByteKernels kKernels{
    gather<uint8_t>,
    gather<int16_t>,
    subtract_outer,
    sum_columns,
    {{rescale<int32_t, float>, rescale<int32_t, uint8_t>}, {rescale<float, float>, rescale<float, uint8_t>}},
    {convert_row<uint8_t, uint8_t, false>, convert_row<int8_t, int8_t, false>},
    {convert_row<uint8_t, float, false>, convert_row<int8_t, float, false>},
    {convert_row<uint8_t, uint8_t, true>, convert_row<int8_t, int8_t, true>},
    {convert_row<uint8_t, float, true>, convert_row<int8_t, float, true>},
};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const ByteKernels& byte_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
