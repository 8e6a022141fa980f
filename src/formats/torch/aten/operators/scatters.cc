// Writing along one axis at given positions, and combining what meets there.
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::ScatterFn;

/// Where updates go: each element by itself, or whole slices by a vector of indices.
struct Targets {
  Value* indices;
  int64_t axis;
  bool takes_slices;

  Shape update_shape(const Value* x) const {
    if (!takes_slices) return indices->shape();
    Shape shape = x->shape();
    shape[axis] = indices->size(0);
    return shape;
  }

  Value* scatter(Builder& b, ScatterFn fn, Value* x, Value* updates) const {
    if (x->dtype() == DType::kBool && fn == ScatterFn::kAdd) fn = ScatterFn::kMax;
    if (x->dtype() == DType::kBool && fn == ScatterFn::kMul) fn = ScatterFn::kMin;
    updates = b.expand(updates, update_shape(x));
    if (!takes_slices) return b.apply(op::ScatterElements{axis, fn}, {x, indices, updates});
    const Values inputs{b.move_axis(x, axis, 0), b.unsqueeze(indices, {1}), b.move_axis(updates, axis, 0)};
    return b.move_axis(b.apply(op::ScatterNd{fn}, inputs), 0, axis);
  }
};

Value* reduce_at(Builder& b, const Call& c, const Targets& targets, Value* x, Value* updates) {
  using enum ScatterFn;
  const auto fn = c.choice<ScatterFn>("reduce", {{"sum", kAdd},
                                                 {"add", kAdd},
                                                 {"mean", kAdd},
                                                 {"prod", kMul},
                                                 {"multiply", kMul},
                                                 {"amin", kMin},
                                                 {"amax", kMax}});
  const bool includes_self = !c.has("include_self") || c.flag("include_self");
  if (!includes_self) {
    // Any one of the updates is a neutral start for a minimum or a maximum.
    x = targets.scatter(b, kReplace, x, fn == kAdd ? b.scalar(x, 0) : fn == kMul ? b.scalar(x, 1) : updates);
  }
  Value* y = targets.scatter(b, fn, x, updates);
  if (c.text("reduce") != "mean") return y;
  Value* counts =
      b.max(targets.scatter(b, kAdd, b.full(x->dtype(), x->shape(), includes_self ? 1 : 0), b.scalar(x, 1)), 1);
  return is_float(x->dtype()) ? b.div(y, counts) : floor_quotient(b, y, counts);
}

template <ScatterFn Fn, bool TakesSlices>
Result scatter(Builder& b, const Call& c) {
  Value* x = at_least_vector(b, c.value(0));
  const Targets targets{at_least_vector(b, c.value("index")), c.axis("dim", x->rank()), TakesSlices};
  Value* updates = times(b, c, c.operand(3, x->dtype()), "alpha");
  // The source may be larger than the indices.
  for (int64_t axis = 0; !TakesSlices && axis < updates->rank(); ++axis) {
    updates = b.slice(updates, axis, 0, targets.indices->size(axis));
  }
  Value* y = c.has("reduce") ? reduce_at(b, c, targets, x, updates) : targets.scatter(b, Fn, x, updates);
  return b.reshape(y, c.tensor(0).shape());
}

Result bincount(Builder& b, const Call& c) {
  Value* x = c.operand(0, DType::kI64);
  Value* greatest = b.max(b.reduce(op::ReduceFn::kMax, x, {0}), b.size(c.size("minlength") - 1));
  const Dim bins = b.read_sizes(b.add(greatest, 1), true).at(0);
  Value* weights = c.has("weights") ? c.value("weights") : b.size(1);
  if (c.has("weights") && weights->dtype() != DType::kF32) weights = b.cast(weights, DType::kF64);
  return Targets{x, 0, false}.scatter(b, ScatterFn::kAdd, b.full(weights->dtype(), {bins}, 0), weights);
}

/// Over the range that is given, or else over that of the elements.
Result histogram(Builder& b, const Call& c) {
  Value* x = b.reshape(as_float(b, c.value(0)), {product(c.tensor(0).shape())});
  const Dim bins = c.size("bins");
  const bool is_given = c.real("min") != c.real("max");
  Value* low = is_given ? c.operand("min", x->dtype()) : b.reduce(op::ReduceFn::kMin, x, {0});
  Value* high = is_given ? c.operand("max", x->dtype()) : b.reduce(op::ReduceFn::kMax, x, {0});
  Value* margin = b.cast(b.equal(low, high), x->dtype());
  low = b.sub(low, margin);
  high = b.add(high, margin);
  Value* place = b.cast(b.div(b.mul(b.sub(x, low), b.size(bins, x->dtype())), b.sub(high, low)), DType::kI64);
  Value* inside = b.cast(b.min(b.less_equal(low, x), b.less_equal(x, high)), c.tensor(0).dtype());
  const Targets targets{b.min(b.max(place, 0), b.size(bins - 1)), 0, false};
  return targets.scatter(b, ScatterFn::kAdd, b.full(inside->dtype(), {bins}, 0), inside);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"scatter(Tensor self, int dim, Tensor index, Tensor src, str? reduce=None)", scatter<ScatterFn::kReplace, false>},
    {"scatter(Tensor self, int dim, Tensor index, Scalar value, str? reduce=None)",
     scatter<ScatterFn::kReplace, false>},
    {"scatter_add(Tensor self, int dim, Tensor index, Tensor src)", scatter<ScatterFn::kAdd, false>},
    {"scatter_reduce(Tensor self, int dim, Tensor index, Tensor src, str reduce, bool include_self=True)",
     scatter<ScatterFn::kReplace, false>},
    {"index_copy(Tensor self, int dim, Tensor index, Tensor source)", scatter<ScatterFn::kReplace, true>},
    {"index_fill(Tensor self, int dim, Tensor index, Operand value)", scatter<ScatterFn::kReplace, true>},
    {"index_add(Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1)", scatter<ScatterFn::kAdd, true>},
    {"index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, bool include_self=True)",
     scatter<ScatterFn::kReplace, true>},
    {"bincount(Tensor self, Tensor? weights=None, int minlength=0)", bincount},
    {"histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0)", histogram},
});

}  // namespace

Operators scatter_operators() { return kOperators; }

}  // namespace stretto::torch
