// Operators that put elements in order, search among them, or find the distinct ones.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::ReduceFn;

/// The first k values and their positions.
Values ranked(Builder& b, const Call& c, const std::optional<Dim>& k, bool largest) {
  Value* x = c.value(0);
  if (x->rank() == 0) return {x, b.size(0)};
  const int64_t axis = c.axis("dim", x->rank());
  return b.apply_all(op::TopK{k.value_or(x->size(axis)), axis, largest}, {x});
}

Result sort(Builder& b, const Call& c) { return ranked(b, c, std::nullopt, c.flag("descending")); }
Result argsort(Builder& b, const Call& c) { return sort(b, c).values[1]; }
Result top_k(Builder& b, const Call& c) { return ranked(b, c, c.size("k"), c.flag("largest")); }

Result kth_value(Builder& b, const Call& c) {
  Values results = ranked(b, c, c.size("k"), false);
  if (results[0]->rank() == 0) return results;
  const int64_t axis = c.axis("dim", results[0]->rank());
  for (Value*& x : results) x = finish_reduction(b, c, b.slice(x, axis, c.size("k") - 1, 1), {axis});
  return results;
}

/// The lower of the middle elements and its position, or the first NaN.
Values middle(Builder& b, Value* x, int64_t axis) {
  const Dim place = floor_div(x->size(axis) - 1, 2);
  Value* position = b.slice(b.apply_all(op::TopK{place + 1, axis, false}, {x}).at(1), axis, place, 1);
  Value* greatest = arg_extreme(b, x, axis, true);
  position = b.select(b.is_nan(b.apply(op::GatherElements{axis}, {x, greatest})), greatest, position);
  return {b.apply(op::GatherElements{axis}, {x, position}), position};
}

Result median(Builder& b, const Call& c) {
  Value* x = c.value(0);
  if (!c.has("dim")) return b.reshape(middle(b, b.reshape(x, {product(x->shape())}), 0)[0], {});
  if (x->rank() == 0) return Values{x, b.size(0)};
  const int64_t axis = c.axis("dim", x->rank());
  Values results = middle(b, x, axis);
  for (Value*& y : results) y = finish_reduction(b, c, y, {axis});
  return results;
}

/// Counts the boundaries that lie before each value.
Value* search(Builder& b, const Call& c, Key sequence, Key sought) {
  const DType dtype = result_type({c.item(sequence), c.item(sought)});
  Value* boundaries = c.operand(sequence, dtype);
  Value* values = b.unsqueeze(c.operand(sought, dtype), {-1});
  if (boundaries->rank() > 1) boundaries = b.unsqueeze(boundaries, {-2});
  const bool right = c.flag("right") || (c.has("side") && c.choice<bool>("side", {{"left", false}, {"right", true}}));
  Value* passed = b.logical_not(right ? b.less(values, boundaries) : b.less_equal(values, boundaries));
  return b.reduce(ReduceFn::kSum, b.cast(passed, c.flag("out_int32") ? DType::kI32 : DType::kI64), {-1}, false);
}

Result search_sorted(Builder& b, const Call& c) { return search(b, c, 0, 1); }
Result bucketize(Builder& b, const Call& c) { return search(b, c, 1, 0); }

Result is_in(Builder& b, const Call& c) {
  const DType dtype = result_type({c.item(0), c.item(1)});
  Value* set = c.operand(1, dtype);
  Value* matches = b.equal(b.unsqueeze(c.operand(0, dtype), {-1}), b.reshape(set, {product(set->shape())}));
  Value* found = b.reduce(ReduceFn::kMax, matches, {-1}, false);
  return c.flag("invert") ? b.logical_not(found) : found;
}

/// As `unique`, where only neighbours count as the same.
Unique runs(Builder& b, Value* x, int64_t axis) {
  Value* rows = merge_axes(b, b.move_axis(x, axis, 0), 1, x->rank());
  Value* places = b.iota(rows->size(0));
  Value* repeats = b.reduce(ReduceFn::kMin, b.equal(rows, b.gather(rows, b.sub(places, 1), 0)), {1}, false);
  Value* is_first = b.max(b.logical_not(repeats), b.equal(places, 0));
  Value* starts = b.squeeze(non_zero(b, is_first), {1});
  Value* ends = b.slice(b.concat({starts, b.sizes({rows->size(0)})}, 0), 0, 1, starts->size(0));
  Value* numbers = b.sub(b.apply(op::Cumulative{}, {b.cast(is_first, DType::kI64)}), 1);
  return {b.gather(x, starts, axis), starts, numbers, b.sub(ends, starts)};
}

template <bool Consecutive, size_t Count>
Result distinct(Builder& b, const Call& c) {
  Value* x = c.has("dim") ? c.value(0) : b.reshape(c.value(0), {product(c.tensor(0).shape())});
  const int64_t axis = c.has("dim") ? c.axis("dim", x->rank()) : 0;
  const Unique found = Consecutive ? runs(b, x, axis) : unique(b, x, axis, true);
  // Along an axis, PyTorch gives all three whatever is asked for.
  const auto if_asked = [&](Key key, Value* y) {
    return c.flag(key) || c.has("dim") ? y : b.full(DType::kI64, {0}, 0);
  };
  Value* inverse = c.has("dim") ? found.inverse : b.reshape(found.inverse, c.tensor(0).shape());
  Values results{found.values, if_asked("return_inverse", inverse), if_asked("return_counts", found.counts)};
  results.resize(Count);
  return results;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"sort(Tensor self, int dim=-1, bool descending=False, bool? stable=None)", sort},
    {"argsort(Tensor self, int dim=-1, bool descending=False, bool? stable=None)", argsort},
    {"topk(Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True)", top_k},
    {"kthvalue(Tensor self, int k, int dim=-1, bool keepdim=False)", kth_value},
    {"median(Tensor self, int? dim=None, bool keepdim=False)", median},
    // A count is the same in any order, so the sorter is not needed.
    {"searchsorted(Tensor sorted_sequence, Operand self, bool out_int32=False, bool right=False, str? side=None, "
     "Tensor? sorter=None)",
     search_sorted},
    {"bucketize(Operand self, Tensor boundaries, bool out_int32=False, bool right=False)", bucketize},
    {"isin(Tensor elements, Tensor test_elements, bool assume_unique=False, bool invert=False)", is_in},
    {"isin(Tensor elements, Scalar test_element, bool assume_unique=False, bool invert=False)", is_in},
    {"isin(Scalar element, Tensor test_elements, bool assume_unique=False, bool invert=False)", is_in},
    {"_unique(Tensor self, bool sorted=True, bool return_inverse=False)", distinct<false, 2>},
    {"_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False)",
     distinct<false, 3>},
    {"unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool return_counts=False)",
     distinct<false, 3>},
    {"unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? dim=None)",
     distinct<true, 3>},
});

}  // namespace

Operators sorting_operators() { return kOperators; }

}  // namespace stretto::torch
