// Slice, and StridedSlice with its masks: Python's x[a:b:c, i, ..., None].
#include <array>
#include <bit>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/shapes.h"
#include "ir/size_folding.h"

namespace stretto::tensorflow {
namespace {

// The masks are 32-bit attributes.
constexpr size_t kMaxEntries = 32;

/// A vector of bounds. Reading one at run time ends a stage, so that is left until an unknown element is needed.
class Bounds {
 public:
  Bounds(Builder& b, Value* vector, size_t count)
      : b_(b), vector_(b.reshape(vector, {static_cast<int64_t>(count)})), known_(partly_known_sizes(vector_)) {
    known_.resize(count);
  }

  Dim operator[](size_t i) {
    if (known_[i]) return *known_[i];
    const Shape all = b_.read_sizes(vector_);
    known_.assign(all.begin(), all.end());
    return all[i];
  }

  /// x at element i along the axis, which goes away.
  Value* index(Value* x, int64_t axis, size_t i) const {
    const std::optional<Dim>& known = known_[i];
    if (known && known->is_constant())
      return slice_at(b_, x, axis, known->value() < 0 ? *known + x->size(axis) : *known);
    return b_.gather(x, slice_at(b_, vector_, 0, static_cast<int64_t>(i)), axis);
  }

 private:
  Builder& b_;
  Value* vector_;
  PartialSizes known_;
};

Value* strided_slice(Builder& b, const Call& node, Value* x) {
  const Ints steps = node.fixed_integers(3);
  if (steps.size() > kMaxEntries) throw invalid("a slice cannot have {} entries", steps.size());
  const auto mask = [&](std::string_view name) {
    return static_cast<uint64_t>(node.integer(name, 0)) & ((uint64_t{1} << steps.size()) - 1);
  };
  const uint64_t ellipsis = mask("ellipsis_mask");
  const uint64_t new_axes = mask("new_axis_mask") & ~ellipsis;
  const int64_t skipped = x->rank() - (std::ssize(steps) - std::popcount(ellipsis | new_axes));
  if (std::popcount(ellipsis) > 1) throw invalid("a slice can have only one ellipsis");
  if (skipped < 0) throw invalid("the slice has too many indices for the shape {}", to_string(x->shape()));

  Bounds starts(b, node.indices(1), steps.size());
  Bounds ends(b, node.indices(2), steps.size());
  int64_t axis = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto has = [&](uint64_t bits) { return ((bits >> i) & 1) != 0; };
    if (has(ellipsis)) {
      axis += skipped;
    } else if (has(new_axes)) {
      x = b.unsqueeze(x, {axis++});
    } else if (has(mask("shrink_axis_mask"))) {
      x = starts.index(x, axis, i);
    } else {
      const Dim start = has(mask("begin_mask")) ? Dim(steps[i] > 0 ? 0 : kMaxSize) : starts[i];
      const Dim end = has(mask("end_mask")) ? Dim(steps[i] > 0 ? kMaxSize : -kMaxSize - 1) : ends[i];
      x = slice_range(b, x, axis++, start, end, steps[i]);
    }
  }
  return x;
}

/// A size of -1 reaches to the end.
Items slice(Builder& b, const Call& node) {
  Value* x = node.input(0);
  op::Slice window{node.sizes(1), node.sizes(2, false), Ints(x->rank(), 1)};
  if (std::ssize(window.starts) != x->rank() || std::ssize(window.sizes) != x->rank()) {
    throw invalid("the slice does not have the rank of {}", to_string(x->shape()));
  }
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Dim& size = window.sizes[axis];
    if (!is_natural(b, size)) size = select(is_less(size, 0), x->size(axis) - window.starts[axis], size);
  }
  return b.apply(std::move(window), {x});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Slice", slice},
    {"StridedSlice", [](Builder& b, const Call& n) -> Items { return strided_slice(b, n, n.input(0)); }},
    {"TensorStridedSliceUpdate",
     [](Builder& b, const Call& n) -> Items { return update_strided_slice(b, n, n.input(0)); }},
});

}  // namespace

Value* update_strided_slice(Builder& b, const Call& node, Value* x) {
  const auto flat = [&](Value* y) { return merge_axes(b, y, 0, y->rank()); };
  Value* places = strided_slice(b, node, b.reshape(b.iota(product(x->shape())), x->shape()));
  Value* updates = b.expand(node.input(4), places->shape());
  return b.reshape(b.apply(op::ScatterElements{}, {flat(x), flat(places), flat(updates)}), x->shape());
}

Operators slicing_operators() { return kOperators; }

}  // namespace stretto::tensorflow
