// Operators that make a tensor from sizes alone.
#include <algorithm>
#include <numeric>

#include "backends/cpu/kernels.h"
#include "ir/evaluate.h"

namespace stretto::cpu {

MaybeKernel lower(const op::Sizes& /*op*/, const Node& /*node*/, Machine& /*machine*/) {
  return Kernel{[](const Site& site) -> Call {
    return {"sizes", [values = evaluate(site.op, {})[0]](const Frame& frame) {
              std::copy_n(values.bytes(), values.byte_size(), frame.output<std::byte>());
            }};
  }};
}

MaybeKernel lower(const op::Iota& /*op*/, const Node& /*node*/, Machine& /*machine*/) {
  return Kernel{[](const Site& site) -> Call {
    return {"iota", [count = site.outputs[0].count()](const Frame& frame) {
              std::iota(frame.output<int64_t>(), frame.output<int64_t>() + count, int64_t{0});
            }};
  }};
}

}  // namespace stretto::cpu
