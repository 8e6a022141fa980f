// Tests one box against many.
#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ir/box.h"

namespace stretto::cpu {

/// Boxes with each field in a row of its own.
struct BoxList {
  static constexpr int64_t kFields = 5;
  /// The search reads whole vectors, so the rows are this much longer than the list can get.
  static constexpr int64_t kSlack = 16;

  float* rows;
  int64_t stride;
  int64_t count = 0;

  Box operator[](int64_t i) const {
    return {rows[i], rows[stride + i], rows[(2 * stride) + i], rows[(3 * stride) + i], rows[(4 * stride) + i]};
  }

  void push_back(const Box& box) {
    float* at = rows + count++;
    for (const float field : {box.top, box.left, box.bottom, box.right, box.area}) {
      *at = field;
      at += stride;
    }
  }
};

struct OverlapKernels {
  /// The first box from `first` on whose Box::overlap with `box` exceeds `threshold`, which is not negative; or the
  /// list's count.
  int64_t (*find_overlap)(const BoxList& list, int64_t first, const Box& box, float threshold);
};

const OverlapKernels& overlap_kernels(Isa isa);

}  // namespace stretto::cpu
