#include "backends/cpu/simd/overlaps.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/overlaps.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= BoxList::kSlack);

int64_t find_overlap(const BoxList& list, int64_t first, const Box& box, float threshold) {
  for (int64_t i = first; i < list.count; i += kLanes) {
    const float* at = list.rows + i;
    const V height = hn::Min(load(at + (2 * list.stride)), splat(box.bottom)) - hn::Max(load(at), splat(box.top));
    const V width =
        hn::Min(load(at + (3 * list.stride)), splat(box.right)) - hn::Max(load(at + list.stride), splat(box.left));
    // The selection also keeps the compiler from fusing the product into the subtraction, which would round otherwise.
    const V shared = hn::IfThenElseZero(hn::And(hn::Gt(height, splat(0)), hn::Gt(width, splat(0))), height * width);
    const auto found = hn::Gt(shared / (load(at + (4 * list.stride)) + splat(box.area) - shared), splat(threshold));
    if (!hn::AllFalse(kFloats, found)) return std::min<int64_t>(i + hn::FindFirstTrue(kFloats, found), list.count);
  }
  return list.count;
}

constexpr OverlapKernels kKernels{find_overlap};

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu {
const OverlapKernels& overlap_kernels(Isa isa) { return STRETTO_DISPATCH(isa, kKernels); }
}  // namespace stretto::cpu
#endif
