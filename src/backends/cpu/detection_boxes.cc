// Prior boxes, and the decoding of every box.
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/detection_loops.h"
#include "ir/detection_geometry.h"

namespace stretto::cpu {

// The planner runs this once, and keeps the result.
MaybeKernel lower(const op::PriorBoxes& /*op*/, const Node& /*node*/, Machine& /*machine*/) {
  return Kernel{[](const Site& site) -> Call {
    return {"prior_boxes", [head = site.as<op::PriorBoxes>()](const Frame& frame) {
              const PriorTable table = make_priors({&head, 1});
              std::memcpy(frame.output(0), table.boxes.bytes(), table.boxes.byte_size());
              std::memcpy(frame.output(1), table.variances.bytes(), table.variances.byte_size());
            }};
  }};
}

MaybeKernel lower(const op::DecodeBoxes& op, const Node& /*node*/, Machine& machine) {
  return Kernel{[loops = &detection_loops(machine.isa), pixel = pixel_size(op.normalized)](const Site& site) -> Call {
    const int64_t count = site.inputs[0].count() / 4;
    const int64_t columns = site.inputs[0].shape()[1];
    const Ints prior_strides = broadcast_strides(site.inputs[1].shape(), 3);
    const Ints variance_strides = site.has_input(2) ? broadcast_strides(site.inputs[2].shape(), 3) : Ints(3, 0);
    const auto run = [=](const Frame& frame) {
      const float* variances = frame.input(2) != nullptr ? frame.input(2) : kUnitVariances.data();
      frame.team.for_ranges(count, 6, [&](int64_t begin, int64_t end, int /*thread*/) {
        for (int64_t i = begin, length = 0; i < end; i += length) {
          const auto from = [&](const float* x, const Ints& strides) {
            return Quads{x + (i / columns * strides[0]) + (i % columns * strides[1]), strides[1]};
          };
          length = std::min(end - i, columns - (i % columns));
          loops->decode(length, frame.input(0) + (4 * i), from(frame.input(1), prior_strides),
                        from(variances, variance_strides), pixel, frame.output() + (4 * i));
        }
      });
    };
    return {"decode_boxes", run};
  }};
}

}  // namespace stretto::cpu
