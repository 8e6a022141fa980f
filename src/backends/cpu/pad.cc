#include "backends/cpu/pad.h"

#include <algorithm>

#include "backends/cpu/kernels.h"

namespace stretto::cpu {
namespace {

/// A slab of the border along one axis: `length` positions from `target`, read from `source` in steps of `step`.
struct Slab {
  int64_t target;
  int64_t length;
  int64_t source;
  int64_t step;
};

/// Grows the filled range [begin, end) to [0, size). A border that is wider than the data takes several slabs, each of
/// which reads what the earlier ones wrote. Once a whole period is filled, each repeats all the periods so far.
std::vector<Slab> border_slabs(op::PadMode mode, int64_t begin, int64_t end, int64_t size) {
  const int64_t kept = end - begin;
  const bool wraps = mode == op::PadMode::kWrap && kept > 1;
  const bool reflects = mode == op::PadMode::kReflect && kept > 1;
  const int64_t period = wraps ? kept : 2 * (kept - 1);
  const auto whole_periods = [&] { return wraps || reflects ? (end - begin) / period * period : 0; };
  const int64_t most = reflects ? kept - 1 : size;
  const int64_t step = reflects ? -1 : 0;
  std::vector<Slab> slabs;
  while (begin > 0) {
    const int64_t shift = whole_periods();
    const int64_t length = std::min(begin, shift > 0 ? shift : most);
    begin -= length;
    slabs.push_back(shift > 0 ? Slab{begin, length, begin + shift, 1}
                              : Slab{begin, length, begin + (reflects ? 2 * length : length), step});
  }
  const int64_t last = end - 1;
  while (end < size) {
    const int64_t shift = whole_periods();
    const int64_t length = std::min(size - end, shift > 0 ? shift : most);
    slabs.push_back(shift > 0 ? Slab{end, length, end - shift, 1}
                              : Slab{end, length, reflects ? last - 1 : last, step});
    end += length;
  }
  return slabs;
}

}  // namespace

Padder::Padder(Isa isa, const Tensor& input, IntSpan before, IntSpan after, op::PadMode mode)
    : constant_(mode == op::PadMode::kConstant) {
  const int64_t element_size = size_of(input.dtype());
  const int64_t rank = input.rank();
  Ints shape = input.shape();
  for (int64_t axis = 0; axis < rank; ++axis) shape[axis] += before[axis] + after[axis];

  // The box of the result that is filled so far.
  Ints box(rank);
  Ints corner(rank);
  Layout from{dense_strides(input.shape())};
  Layout to{dense_strides(shape)};
  for (int64_t axis = 0; axis < rank; ++axis) {
    corner[axis] = std::clamp<int64_t>(before[axis], 0, shape[axis]);
    box[axis] = std::max<int64_t>(shape[axis] - corner[axis] - std::max<int64_t>(after[axis], 0), 0);
    from.offset += (corner[axis] - before[axis]) * from.strides[axis];
    to.offset += corner[axis] * to.strides[axis];
  }
  copies_.emplace_back(isa, element_size, box, from, to);

  for (int64_t axis = rank; axis-- > 0;) {
    const int64_t stride = to.strides[axis];
    to.offset -= corner[axis] * stride;
    for (const Slab& slab : border_slabs(mode, corner[axis], corner[axis] + box[axis], shape[axis])) {
      Layout source = constant_ ? Layout{Ints(rank, 0)} : Layout{to.strides, to.offset + (slab.source * stride)};
      source.strides[axis] *= slab.step;
      box[axis] = slab.length;
      copies_.emplace_back(isa, element_size, box, source, Layout{to.strides, to.offset + (slab.target * stride)});
    }
    box[axis] = shape[axis];
  }
}

void Padder::run(const void* from, const void* value, void* to, Team& team) const {
  constexpr uint64_t kZero = 0;
  const void* border = !constant_ ? to : value != nullptr ? value : &kZero;
  for (const StridedCopy& copy : copies_) copy.run(&copy == copies_.data() ? from : border, to, team);
}

MaybeKernel lower(const op::Pad& /*op*/, const Node& /*node*/, Machine& machine) {
  const auto plan = [isa = machine.isa](const Site& site) -> Call {
    const auto& pad = site.as<op::Pad>();
    const Padder padder(isa, site.inputs[0], to_ints(pad.before), to_ints(pad.after), pad.mode);
    return {"pad", [padder](const Frame& frame) {
              padder.run(frame.inputs[0], frame.input<void>(1), frame.outputs[0], frame.team);
            }};
  };
  return Kernel{plan, {0, 1}};
}

}  // namespace stretto::cpu
