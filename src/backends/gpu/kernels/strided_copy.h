// The one kernel behind every operator that moves elements by strides.
#pragma once

#include "backends/gpu/routine.h"

namespace stretto::gpu {

class StridedCopy {
 public:
  struct Layout {
    Ints strides;
    int64_t start = 0;
  };

  /// Moves units of `bytes`, a power of two up to kDeviceAlignment, through up to `rank` axes.
  StridedCopy(Gpu& gpu, int64_t bytes, int64_t rank)
      : rank_(rank),
        routine_(gpu, {define_bytes(bytes) + define_walk(rank), "const T* x, T* y", "int count; Walk from, to;", R"(
  const int item = ITEM;
  if (item < a.count) y[offset_in(a.to, item)] = x[offset_in(a.from, item)];
)"}) {}

  /// Its buffers are the source and the target.
  Dispatch plan(IntSpan shape, const Layout& from, const Layout& to) const {
    const int64_t count = product(shape);
    Words words;
    words.ints({count}).walk(rank_, shape, from.strides, from.start).walk(rank_, shape, to.strides, to.start);
    return routine_.over(count, std::move(words));
  }
  /// To a dense target.
  Dispatch plan(IntSpan shape, const Layout& from) const { return plan(shape, from, {dense_strides(shape)}); }

 private:
  int64_t rank_;
  Routine routine_;
};

}  // namespace stretto::gpu
