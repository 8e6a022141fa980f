// Copies a tensor into a larger one and fills the border.
#pragma once

#include <vector>

#include "backends/cpu/strided_copy.h"
#include "ir/ops.h"

namespace stretto::cpu {

class Padder {
 public:
  /// As op::Pad, for a result that is not empty.
  Padder(Isa isa, const Tensor& input, IntSpan before, IntSpan after, op::PadMode mode);

  /// `value` points to one element, or is null for 0.
  void run(const void* from, const void* value, void* to, Team& team) const;

 private:
  /// The interior comes first, and then the border in slabs, which other modes than kConstant copy from the result.
  std::vector<StridedCopy> copies_;
  bool constant_;
};

}  // namespace stretto::cpu
