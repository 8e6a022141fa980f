// The three gathers, as one kernel: each element of the result reads a few indices, and then x where they point.
#include "backends/gpu/kernels/kernels.h"
#include "ir/scalar_math.h"

namespace stretto::gpu {
namespace {

constexpr std::string_view kBody = R"(
  const int item = ITEM;
  if (item >= a.count) return;
  const int first = offset_in(a.in_indices, item);
  int offset = offset_in(a.in_x, item);
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    if (i >= a.indexed) continue;
    const long index = indices[first + i];
    if (index < -a.size[i] || index >= a.size[i]) {
      fault[0] = 1 + i;
      fault[1] = index;
      return;
    }
    offset += ((int)index + (index < 0 ? a.size[i] : 0)) * a.stride[i];
  }
  y[item] = x[offset];
)";

struct Pattern {
  /// For each axis of the result, its stride in x and in the indices.
  Ints in_x;
  Ints in_indices;
  /// The axes of x that are indexed.
  int64_t first;
  int64_t count;
};

void append(Ints& to, IntSpan values) { to.insert(to.end(), values.begin(), values.end()); }

/// `pattern_of(strides, indices)` is given the strides of x, in packs, and the shape of the indices.
template <typename PatternOf>
Kernel gather_kernel(const Node& node, const Target& target, bool keeps_rows, PatternOf pattern_of) {
  const Value& x = *node.input(0);
  const int64_t lanes = keeps_rows ? lanes_for(x.dtype(), std::span(&x.size(-1), 1)) : 1;
  const int64_t rank = std::max(x.rank(), node.output()->rank());
  const Routine routine(
      target.gpu, {define_bytes(lanes * size_of(x.dtype())) + define_walk(rank),
                   fmt::format("const T* x, const {}* indices, T* y, long* fault",
                               node.input(1)->dtype() == DType::kI32 ? "int" : "long"),
                   "int count, indexed; Walk in_x, in_indices; int size[DEPTH], stride[DEPTH];", std::string(kBody)});
  return {[routine, lanes, rank, pattern_of](const Site& site) {
    const Ints shape = in_packs(site.outputs[0].shape(), lanes);
    const Ints strides = dense_strides(in_packs(site.inputs[0].shape(), lanes));
    const Pattern pattern = pattern_of(strides, site.inputs[1].shape());
    const auto indexed = [&](IntSpan all) {
      Ints part;
      append(part, all.subspan(pattern.first, pattern.count));
      part.resize(walk_depth(rank));
      return part;
    };
    const Ints sizes = indexed(site.inputs[0].shape());
    Words words;
    words.ints({product(shape), pattern.count}).walk(rank, shape, pattern.in_x).walk(rank, shape, pattern.in_indices);
    words.ints(sizes).ints(indexed(strides));
    return call_of("gather", routine.over(product(shape), std::move(words)), 2, [sizes](const Fault& fault) {
      return scalar::index_error(fault.value, sizes.at(fault.raised - 1));
    });
  }};
}

}  // namespace

MaybeKernel lower(const op::Gather& op, const Node& node, const Target& target) {
  const int64_t axis = op.axis;
  return gather_kernel(node, target, axis + 1 < node.input(0)->rank(), [axis](IntSpan strides, IntSpan indices) {
    Pattern pattern{{strides.begin(), strides.begin() + axis}, Ints(axis), axis, 1};
    pattern.in_x.resize(axis + indices.size());
    append(pattern.in_x, strides.subspan(axis + 1));
    append(pattern.in_indices, dense_strides(indices));
    pattern.in_indices.resize(pattern.in_x.size());
    return pattern;
  });
}

MaybeKernel lower(const op::GatherElements& op, const Node& node, const Target& target) {
  return gather_kernel(node, target, false, [axis = op.axis](const Ints& strides, IntSpan indices) {
    Pattern pattern{strides, dense_strides(indices), axis, 1};
    pattern.in_x[axis] = 0;
    return pattern;
  });
}

MaybeKernel lower(const op::GatherNd& op, const Node& node, const Target& target) {
  return gather_kernel(node, target, false, [batch = op.batch_rank](IntSpan strides, IntSpan indices) {
    Pattern pattern{{strides.begin(), strides.begin() + batch}, dense_strides(indices), batch, indices.back()};
    pattern.in_x.resize(indices.size() - 1);
    append(pattern.in_x, strides.subspan(batch + pattern.count));
    pattern.in_indices.pop_back();
    pattern.in_indices.resize(pattern.in_x.size());
    return pattern;
  });
}

}  // namespace stretto::gpu
