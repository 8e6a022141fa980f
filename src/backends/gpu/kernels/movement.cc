// Operators that move elements by a fixed pattern. Where rows stay together, they move in packs.
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/strided_copy.h"
#include "ir/evaluate.h"

namespace stretto::gpu {
namespace {

/// `read(site, shape)` gives the input's layout along the result's axes; `shape` is the input's, in packs.
template <typename Read>
Kernel copy_kernel(const Node& node, const Target& target, int64_t lanes, Read read) {
  const StridedCopy copy(target.gpu, lanes * size_of(node.output()->dtype()), node.output()->rank());
  return {[copy, lanes, read](const Site& site) {
    const StridedCopy::Layout from = read(site, in_packs(site.inputs[0].shape(), lanes));
    return call_of("copy", copy.plan(in_packs(site.outputs[0].shape(), lanes), from), 1);
  }};
}

/// For a node whose rows, with `offset` into them, are whole packs on both sides.
int64_t row_lanes(const Node& node, const Dim& offset = 0) {
  Shape rows{offset};
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* x : values) rows.push_back(x->rank() > 0 ? x->size(-1) : 1);
  }
  return lanes_for(node.output()->dtype(), rows);
}

constexpr std::string_view kPadDefinitions = R"(
enum { kConstant, kEdge, kReflect, kWrap };
typedef struct { Divisor size; int before, kept, cropped, stride; } Axis;
/* Where a position outside the kept part reads from; -1 for the padding value. */
FUNCTION int source_of(int mode, int i, int size) {
  if (i >= 0 && i < size) return i;
  if (mode == kConstant) return -1;
  if (mode == kEdge || size == 1) return i < 0 ? 0 : size - 1;
  const int period = mode == kWrap ? size : 2 * (size - 1);
  const int phase = (i % period + period) % period;
  return phase < size ? phase : period - phase;
}
)";

constexpr std::string_view kPadBody = R"(
  const int item = ITEM;
  if (item >= a.count) return;
  int rest = item, offset = 0, inside = 1;
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (i >= a.rank) continue;
    const int source = source_of(a.mode, split(&rest, a.axis[i].size) - a.axis[i].before, a.axis[i].kept);
    inside &= source >= 0;
    offset += (a.axis[i].cropped + source) * a.axis[i].stride;
  }
  y[item] = inside ? x[offset] : value ? *value : 0;
)";

}  // namespace

MaybeKernel lower(const op::Sizes& /*op*/, const Node& /*node*/, const Target& target) {
  return Kernel{[&gpu = target.gpu](const Site& site) -> Call {
    const Tensor sizes = gpu.upload(evaluate(site.op, {})[0]);
    return {"copy", [sizes](const Frame& f) { f.stream->copy(f.outputs[0], sizes.bytes(), sizes.byte_size()); }};
  }};
}

MaybeKernel lower(const op::Bitcast& /*op*/, const Node& /*node*/, const Target& /*target*/) {
  return Kernel{[](const Site& site) -> Call {
    const int64_t bytes = site.outputs[0].byte_size();
    return {"copy", [bytes](const Frame& f) { f.stream->copy(f.outputs[0], f.inputs[0], bytes); }};
  }};
}

MaybeKernel lower(const op::Transpose& op, const Node& node, const Target& target) {
  const bool keeps_rows = !op.order.empty() && op.order.back() == std::ssize(op.order) - 1;
  return copy_kernel(node, target, keeps_rows ? row_lanes(node) : 1, [order = op.order](const Site&, IntSpan shape) {
    return StridedCopy::Layout{permute(dense_strides(shape), order)};
  });
}

MaybeKernel lower(const op::Slice& op, const Node& node, const Target& target) {
  const int64_t lanes = !op.steps.empty() && op.steps.back() == 1 ? row_lanes(node, op.starts.back()) : 1;
  return copy_kernel(node, target, lanes, [lanes](const Site& site, IntSpan shape) {
    const auto& slice = site.as<op::Slice>();
    const Ints starts = in_packs(to_ints(slice.starts), lanes);
    StridedCopy::Layout from{dense_strides(shape)};
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      from.start += starts[axis] * from.strides[axis];
      from.strides[axis] *= slice.sizes[axis] == 1 ? 0 : slice.steps[axis];
    }
    return from;
  });
}

MaybeKernel lower(const op::Expand& /*op*/, const Node& node, const Target& target) {
  return copy_kernel(node, target, row_lanes(node), [](const Site& site, IntSpan shape) {
    return StridedCopy::Layout{broadcast_strides(shape, site.outputs[0].rank())};
  });
}

MaybeKernel lower(const op::Concat& op, const Node& node, const Target& target) {
  const int64_t lanes = row_lanes(node);
  const StridedCopy copy(target.gpu, lanes * size_of(node.output()->dtype()), node.output()->rank());
  return Kernel{[copy, lanes, axis = op.axis](const Site& site) -> Call {
    StridedCopy::Layout to{dense_strides(in_packs(site.outputs[0].shape(), lanes))};
    std::vector<Dispatch> parts;
    for (const Tensor& part : site.inputs) {
      const Ints shape = in_packs(part.shape(), lanes);
      parts.push_back(copy.plan(shape, {dense_strides(shape)}, to));
      to.start += shape[axis] * to.strides[axis];
    }
    return {"concat", [parts](const Frame& f) {
              for (size_t i = 0; i < parts.size(); ++i) parts[i](*f.stream, {f.inputs[i], f.outputs[0]});
            }};
  }};
}

MaybeKernel lower(const op::Pad& /*op*/, const Node& node, const Target& target) {
  const int64_t depth = walk_depth(node.output()->rank());
  const Routine routine(
      target.gpu,
      {define_bytes(size_of(node.output()->dtype())) + define("DEPTH", depth) + std::string(kPadDefinitions),
       "const T* x, const T* value, T* y", "int count, rank, mode; Axis axis[DEPTH];", std::string(kPadBody)});
  return Kernel{[routine, depth](const Site& site) {
    const auto& pad = site.as<op::Pad>();
    const Tensor& y = site.outputs[0];
    const Ints& shape = site.inputs[0].shape();
    const Ints strides = dense_strides(shape);
    Words words;
    words.ints({y.count(), y.rank(), static_cast<int64_t>(pad.mode)});
    for (int64_t axis = y.rank() - 1; axis >= 0; --axis) {
      const int64_t before = pad.before[axis].value();
      const int64_t cropped = std::max<int64_t>(-before, 0);
      const int64_t kept = shape[axis] - cropped - std::max<int64_t>(-pad.after[axis].value(), 0);
      if (pad.mode != op::PadMode::kConstant) checked_count(4 * kept);  // Twice the period.
      words.divisor(y.shape()[axis]).ints({before + cropped, kept, cropped, strides[axis]});
    }
    for (int64_t axis = y.rank(); axis < depth; ++axis) words.divisor(1).ints({0, 0, 0, 0});
    return call_of("pad", routine.over(y.count(), std::move(words)), 2);
  }};
}

}  // namespace stretto::gpu
