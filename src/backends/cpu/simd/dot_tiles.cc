// The instructions that Highway lacks, for each processor. Without VNNI, x86 has two exact ways: its byte multiply-add
// on weights that keep to a budget, and more slowly, any operands widened to 16 bits.
#include "backends/cpu/simd/dot_tiles.h"

#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/ints.h"
#include "base/processor.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define STRETTO_INLINE [[gnu::always_inline]] inline
#define STRETTO_UNROLL _Pragma("GCC unroll 16")

// NOLINTBEGIN(readability-duplicate-include)
namespace stretto::cpu {
namespace {

constexpr int32_t kZeros[64] = {};

constexpr int64_t kCacheLine = 64;

/// Walks over the next panel, one step of up to so many lines for each unrolled iteration of each tile.
template <int Lines>
class PanelWalk {
 public:
  PanelWalk(const void* panel, int64_t bytes_per_iteration, int64_t tiles)
      : address_(reinterpret_cast<uintptr_t>(panel)),
        step_(std::min(ceil_div(bytes_per_iteration, tiles), Lines * kCacheLine)) {}

  STRETTO_INLINE void advance() {
    STRETTO_UNROLL
    for (int i = 0; i < Lines; ++i)
      __builtin_prefetch(reinterpret_cast<const char*>(address_) + (i * kCacheLine), 0, 2);
    address_ += step_;
  }

 private:
  uintptr_t address_;
  int64_t step_;
};

STRETTO_INLINE int32_t four_bytes(const void* from) {
  int32_t bits;
  std::memcpy(&bits, from, sizeof bits);
  return bits;
}

#if defined(__x86_64__)

STRETTO_INLINE __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

// VNNI's layout and arithmetic in the baseline's instructions, so that every x86 processor can test what feeds it.
namespace sse2 {
using Sums = __m128i;
constexpr int64_t kLanes = 4;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 1;
constexpr int64_t kGroup = 4;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kUint8;

struct Split {
  __m128i even;
  __m128i odd;
};

STRETTO_INLINE Sums load_sums(const int32_t* from) { return load_128(from); }
STRETTO_INLINE Split load_weights(const int8_t* from) {
  const __m128i bytes = load_128(from);
  return {_mm_srai_epi16(_mm_slli_epi16(bytes, 8), 8), _mm_srai_epi16(bytes, 8)};
}
STRETTO_INLINE Split broadcast(const int8_t* from) {
  const __m128i bytes = _mm_set1_epi32(four_bytes(from));
  return {_mm_and_si128(bytes, _mm_set1_epi16(0xff)), _mm_srli_epi16(bytes, 8)};
}
STRETTO_INLINE void add_dots(Split x, Split weights, Sums& sums) {
  sums = _mm_add_epi32(sums, _mm_add_epi32(_mm_madd_epi16(x.even, weights.even), _mm_madd_epi16(x.odd, weights.odd)));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace sse2

HWY_PUSH_ATTRIBUTES("sse4.1")
namespace sse4 {
using Sums = __m128i;
constexpr int64_t kLanes = 4;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 2;
constexpr int64_t kGroup = 2;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kInt16;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return load_128(from); }
STRETTO_INLINE __m128i load_weights(const int16_t* from) { return load_128(from); }
STRETTO_INLINE __m128i load_weights(const int8_t* from) { return _mm_cvtepi8_epi16(_mm_loadu_si64(from)); }
STRETTO_INLINE __m128i broadcast(const int16_t* from) { return _mm_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_dots(__m128i x, __m128i weights, Sums& sums) {
  sums = _mm_add_epi32(sums, _mm_madd_epi16(x, weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace sse4

namespace sse4_bytes {
using sse4::kLanes, sse4::load_sums, sse4::Sums;
constexpr int kTileVectors = 2;
constexpr int64_t kGroup = 4;
constexpr DotInput kInput = DotInput::kUint8;

STRETTO_INLINE __m128i load_weights(const int8_t* from) { return load_128(from); }
STRETTO_INLINE __m128i broadcast(const int8_t* from) { return _mm_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_words(__m128i words, Sums& sums) {
  sums = _mm_add_epi32(sums, _mm_madd_epi16(words, _mm_set1_epi16(1)));
}
STRETTO_INLINE void add_dots(__m128i x, __m128i weights, Sums& sums) { add_words(_mm_maddubs_epi16(x, weights), sums); }
STRETTO_INLINE void add_dots(__m128i x, __m128i weights, __m128i y, __m128i more, Sums& sums) {
  add_words(_mm_add_epi16(_mm_maddubs_epi16(x, weights), _mm_maddubs_epi16(y, more)), sums);
}

namespace twos {
constexpr int kTileRows = 5;
constexpr int kBudgetedGroups = 1;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace twos

namespace fours {
constexpr int kTileRows = 4;
constexpr int kBudgetedGroups = 2;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace fours
}  // namespace sse4_bytes
HWY_POP_ATTRIBUTES

HWY_PUSH_ATTRIBUTES("avx2")
STRETTO_INLINE __m256i load_256(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }

namespace avx2 {
using Sums = __m256i;
constexpr int64_t kLanes = 8;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 2;
constexpr int64_t kGroup = 2;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kInt16;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return load_256(from); }
STRETTO_INLINE __m256i load_weights(const int16_t* from) { return load_256(from); }
STRETTO_INLINE __m256i load_weights(const int8_t* from) { return _mm256_cvtepi8_epi16(load_128(from)); }
STRETTO_INLINE __m256i broadcast(const int16_t* from) { return _mm256_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_dots(__m256i x, __m256i weights, Sums& sums) {
  // Compilers would reorder the additions, and with no register to spare, spill the products.
  __m256i products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(x), "x"(weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace avx2

namespace avx2_bytes {
using avx2::kLanes, avx2::load_sums, avx2::Sums;
constexpr int kTileVectors = 2;
constexpr int64_t kGroup = 4;
constexpr DotInput kInput = DotInput::kUint8;

STRETTO_INLINE __m256i load_weights(const int8_t* from) { return load_256(from); }
STRETTO_INLINE __m256i broadcast(const int8_t* from) { return _mm256_set1_epi32(four_bytes(from)); }

// No register is left for these.
alignas(32) constexpr int16_t kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

STRETTO_INLINE void add_words(__m256i words, Sums& sums) {
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "+x"(words) : "m"(kOnes));
}
STRETTO_INLINE void add_dots(__m256i x, __m256i weights, Sums& sums) {
  add_words(_mm256_maddubs_epi16(x, weights), sums);
}
STRETTO_INLINE void add_dots(__m256i x, __m256i weights, __m256i y, __m256i more, Sums& sums) {
  __m256i words;
  __m256i others;
  asm volatile("vpmaddubsw %3, %2, %0\n\tvpmaddubsw %5, %4, %1\n\tvpaddw %1, %0, %0"
               : "=&x"(words), "=&x"(others)
               : "x"(x), "x"(weights), "x"(y), "x"(more));
  add_words(words, sums);
}

namespace twos {
constexpr int kTileRows = 6;
constexpr int kBudgetedGroups = 1;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace twos

namespace fours {
constexpr int kTileRows = 4;
constexpr int kBudgetedGroups = 2;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace fours
}  // namespace avx2_bytes
HWY_POP_ATTRIBUTES

HWY_PUSH_ATTRIBUTES("avx2,avxvnni")
namespace avx_vnni {
using Sums = __m256i;
constexpr int64_t kLanes = 8;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 2;
constexpr int64_t kGroup = 4;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kUint8;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return load_256(from); }
STRETTO_INLINE __m256i load_weights(const int8_t* from) { return load_256(from); }
STRETTO_INLINE __m256i broadcast(const int8_t* from) { return _mm256_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_dots(__m256i x, __m256i weights, Sums& sums) {
  // From the intrinsic, GCC 12 copies each sum to another register and back.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace avx_vnni
HWY_POP_ATTRIBUTES

HWY_PUSH_ATTRIBUTES("avx2,avx512f,avx512bw")
namespace avx512 {
using Sums = __m512i;
constexpr int64_t kLanes = 16;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr int64_t kGroup = 2;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kInt16;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return _mm512_loadu_si512(from); }
STRETTO_INLINE __m512i load_weights(const int16_t* from) { return _mm512_loadu_si512(from); }
STRETTO_INLINE __m512i load_weights(const int8_t* from) { return _mm512_cvtepi8_epi16(load_256(from)); }
STRETTO_INLINE __m512i broadcast(const int16_t* from) { return _mm512_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_dots(__m512i x, __m512i weights, Sums& sums) {
  __m512i products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(x), "v"(weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace avx512

namespace avx512_bytes {
using avx512::kLanes, avx512::load_sums, avx512::Sums;
constexpr int kTileVectors = 4;
constexpr int64_t kGroup = 4;
constexpr DotInput kInput = DotInput::kUint8;

STRETTO_INLINE __m512i load_weights(const int8_t* from) { return _mm512_loadu_si512(from); }
STRETTO_INLINE __m512i broadcast(const int8_t* from) { return _mm512_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_words(__m512i words, Sums& sums) {
  asm volatile("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "+v"(words) : "v"(_mm512_set1_epi16(1)));
}
STRETTO_INLINE void add_dots(__m512i x, __m512i weights, Sums& sums) {
  add_words(_mm512_maddubs_epi16(x, weights), sums);
}
STRETTO_INLINE void add_dots(__m512i x, __m512i weights, __m512i y, __m512i more, Sums& sums) {
  __m512i words;
  __m512i others;
  asm volatile("vpmaddubsw %3, %2, %0\n\tvpmaddubsw %5, %4, %1\n\tvpaddw %1, %0, %0"
               : "=&v"(words), "=&v"(others)
               : "v"(x), "v"(weights), "v"(y), "v"(more));
  add_words(words, sums);
}

namespace twos {
constexpr int kTileRows = 6;
constexpr int kBudgetedGroups = 1;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace twos

namespace fours {
constexpr int kTileRows = 4;
constexpr int kBudgetedGroups = 2;
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace fours
}  // namespace avx512_bytes
HWY_POP_ATTRIBUTES

HWY_PUSH_ATTRIBUTES("avx2,avx512f,avx512bw,avx512vnni")
namespace avx512_vnni {
using Sums = __m512i;
constexpr int64_t kLanes = 16;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr int64_t kGroup = 4;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kUint8;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return _mm512_loadu_si512(from); }
STRETTO_INLINE __m512i load_weights(const int8_t* from) { return _mm512_loadu_si512(from); }
STRETTO_INLINE __m512i broadcast(const int8_t* from) { return _mm512_set1_epi32(four_bytes(from)); }
STRETTO_INLINE void add_dots(__m512i x, __m512i weights, Sums& sums) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace avx512_vnni
HWY_POP_ATTRIBUTES

/// The larger the weights, the more of them exceed the budget. These are the spreads at which the next kernel catches
/// up.
const DotKernels& by_spread(double spread, const DotKernels& fours, const DotKernels& twos, const DotKernels& wide) {
  return spread < 27 ? fours : spread < 43 ? twos : wide;
}

#else

namespace neon {
using Sums = int32x4_t;
constexpr int64_t kLanes = 4;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr int64_t kGroup = 1;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kInt16;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return vld1q_s32(from); }
STRETTO_INLINE int16x4_t load_weights(const int16_t* from) { return vld1_s16(from); }
STRETTO_INLINE int16x4_t load_weights(const int8_t* from) {
  return vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four_bytes(from)))));
}
STRETTO_INLINE int16x4_t broadcast(const int16_t* from) { return vld1_dup_s16(from); }
STRETTO_INLINE void add_dots(int16x4_t x, int16x4_t weights, Sums& sums) { sums = vmlal_s16(sums, x, weights); }
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace neon

namespace neon_dot {
using Sums = int32x4_t;
constexpr int64_t kLanes = 4;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr int64_t kGroup = 4;
constexpr int kBudgetedGroups = 0;
constexpr DotInput kInput = DotInput::kInt8;

STRETTO_INLINE Sums load_sums(const int32_t* from) { return vld1q_s32(from); }
STRETTO_INLINE int8x16_t load_weights(const int8_t* from) { return vld1q_s8(from); }
STRETTO_INLINE int8x16_t broadcast(const int8_t* from) { return vreinterpretq_s8_s32(vdupq_n_s32(four_bytes(from))); }
STRETTO_INLINE void add_dots(int8x16_t x, int8x16_t weights, Sums& sums) {
  // Compilers disagree on how a function asks for an extension, but their assemblers do not.
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(weights));
}
#include "backends/cpu/simd/dot_tiles-inl.h"
}  // namespace neon_dot

#endif

}  // namespace

const DotKernels& dot_kernels([[maybe_unused]] Isa isa, [[maybe_unused]] double spread) {
  static const DotExtensions kHas = dot_extensions();
#if defined(__x86_64__)
  if (isa == Isa::kAvx512 && kHas.avx512_vnni) return avx512_vnni::kKernels;
  if (isa == Isa::kAvx2 && kHas.avx_vnni) return avx_vnni::kKernels;
  switch (isa) {
    case Isa::kAvx512:
      return by_spread(spread, avx512_bytes::fours::kKernels, avx512_bytes::twos::kKernels, avx512::kKernels);
    case Isa::kAvx2: return by_spread(spread, avx2_bytes::fours::kKernels, avx2_bytes::twos::kKernels, avx2::kKernels);
    case Isa::kSse4: return by_spread(spread, sse4_bytes::fours::kKernels, sse4_bytes::twos::kKernels, sse4::kKernels);
    case Isa::kBaseline: break;
  }
  return sse2::kKernels;
#else
  return kHas.neon_dot ? neon_dot::kKernels : neon::kKernels;
#endif
}

const DotKernels* wide_dot_kernels(Isa isa) {
  const DotKernels& for_any_weights = dot_kernels(isa, kWeightBudget);
  return for_any_weights.input == DotInput::kInt16 ? &for_any_weights : nullptr;
}

}  // namespace stretto::cpu
// NOLINTEND(readability-duplicate-include)
