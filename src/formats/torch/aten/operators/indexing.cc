// Reading and writing by tensors of indices, as x[i, :, mask] does.
#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

bool is_mask(const Value* x) { return x != nullptr && (x->dtype() == DType::kBool || x->dtype() == DType::kU8); }

Value* flattened(Builder& b, Value* x) { return b.reshape(x, {product(x->shape())}); }

Values true_positions(Builder& b, Value* mask) {
  Value* rows = non_zero(b, mask);
  Values columns;
  for (int64_t axis = 0; axis < mask->rank(); ++axis) columns.push_back(slice_at(b, rows, 1, axis));
  return columns;
}

/// NumPy's advanced indexing, as rows of indices into the leading axes of a transpose.
class Subscript {
 public:
  /// `indices` has null for each axis that is kept whole.
  Subscript(Builder& b, const Value* x, const Values& indices) : b_(b) {
    int64_t axis = 0;
    for (Value* index : indices) {
      if (is_mask(index)) check_mask(x, index, axis);
      for (Value* column : is_mask(index) ? true_positions(b, index) : Values{index}) {
        if (column != nullptr) add(axis, column);
        ++axis;
      }
    }
    if (axis > x->rank() || axes_.empty())
      throw invalid("{} indices do not suit the shape {}", axis, to_string(x->shape()));
    order_ = axes_;
    for (axis = 0; axis < x->rank(); ++axis) {
      if (!contains(axes_, axis)) order_.push_back(axis);
    }
  }

  Value* read(Value* x) const {
    if (axes_.size() == 1) return b_.gather(x, columns_[0], axes_[0]);
    Value* picked = b_.apply(op::GatherNd{}, {b_.transpose(x, order_), rows()});
    return b_.transpose(picked, result_order(picked->rank()));
  }

  Value* write(Value* x, Value* values, op::ScatterFn fn) const {
    Value* moved = b_.transpose(x, order_);
    const Shape picked = joined(shape_, sizes_between(moved, std::ssize(axes_), x->rank()));
    const Ints order = result_order(std::ssize(picked));
    if (values->rank() > std::ssize(picked)) values = b_.squeeze(values, iota(0, values->rank() - std::ssize(picked)));
    Value* updates = b_.transpose(b_.expand(values, permute(picked, order)), inverse(order));
    return b_.transpose(b_.apply(op::ScatterNd{fn}, {moved, rows(), updates}), inverse(order_));
  }

 private:
  static void check_mask(const Value* x, const Value* mask, int64_t axis) {
    if (mask->rank() == 0) throw unsupported("a mask without axes is not supported as an index");
    if (provably_different(mask->shape(), sizes_between(x, axis, axis + mask->rank()))) {
      throw invalid("the mask {} does not suit the shape {}", to_string(mask->shape()), to_string(x->shape()));
    }
  }

  void add(int64_t axis, Value* column) {
    axes_.push_back(axis);
    columns_.push_back(b_.cast(column, DType::kI64));
    shape_ = broadcast(shape_, column->shape());
  }

  Value* rows() const {
    Values spread;
    for (Value* column : columns_) spread.push_back(b_.expand(column, shape_));
    return stack(b_, std::move(spread), -1);
  }

  /// The axes of the indices take the place of the indexed ones if those are neighbours, and otherwise come first.
  Ints result_order(int64_t rank) const {
    Ints order = iota(0, rank);
    if (axes_.back() - axes_[0] + 1 == std::ssize(axes_)) {
      const auto rest = order.begin() + std::ssize(shape_);
      std::rotate(order.begin(), rest, rest + axes_[0]);
    }
    return order;
  }

  Builder& b_;
  Ints axes_;
  Values columns_;
  Shape shape_;
  Ints order_;
};

Result index(Builder& b, const Call& c) { return Subscript(b, c.value(0), c.values("indices")).read(c.value(0)); }

/// The mask shaped to broadcast to x, if there is no other index.
Value* lone_mask(Builder& b, const Value* x, const Values& indices) {
  const auto is_given = [](const Value* index) { return index != nullptr; };
  const auto found = std::ranges::find_if(indices, is_given);
  if (std::ranges::count_if(indices, is_given) != 1 || !is_mask(*found)) return nullptr;
  const int64_t end = (found - indices.begin()) + (*found)->rank();
  if (end > x->rank()) return nullptr;
  return b.reshape(b.cast(*found, DType::kBool), joined((*found)->shape(), Shape(x->rank() - end, 1)));
}

Result index_put(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Value* values = c.operand("values", x->dtype());
  const Values indices = c.values("indices");
  if (!c.flag("accumulate")) {
    // x[mask] = 0 need not count the mask, which would end a stage.
    Value* mask = product(values->shape()) == 1 ? lone_mask(b, x, indices) : nullptr;
    if (mask != nullptr) return b.select(mask, b.reshape(values, {}), x);
    return Subscript(b, x, indices).write(x, values, op::ScatterFn::kReplace);
  }
  return Subscript(b, x, indices)
      .write(x, values, x->dtype() == DType::kBool ? op::ScatterFn::kMax : op::ScatterFn::kAdd);
}

Result masked_index(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Values indices = c.values("indices");
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    Value*& index = indices[axis];
    if (index == nullptr) continue;
    index = b.min(b.max(index, b.size(-x->size(axis), index->dtype())), b.size(x->size(axis) - 1, index->dtype()));
  }
  return b.select(c.value("mask"), Subscript(b, x, indices).read(x), c.operand("fill", x->dtype()));
}

Result index_select(Builder& b, const Call& c) {
  Value* x = c.value(0);
  return x->rank() == 0 ? x : b.gather(x, flattened(b, c.value("index")), c.integer("dim"));
}

Result gather(Builder& b, const Call& c) {
  Value* x = at_least_vector(b, c.value(0));
  Value* indices = c.value("index");
  Value* y = b.apply(op::GatherElements{c.axis("dim", x->rank())}, {x, at_least_vector(b, indices)});
  return b.reshape(y, indices->shape());
}

Result take(Builder& b, const Call& c) { return b.gather(flattened(b, c.value(0)), c.value(1), 0); }

Result take_along(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Value* indices = c.value("indices");
  if (!c.has("dim")) return b.gather(flattened(b, x), flattened(b, indices), 0);
  const int64_t axis = normalize_axis(c.integer("dim"), x->rank());
  if (indices->rank() != x->rank()) throw invalid("the input and the indices differ in rank");
  Shape shape = x->shape();
  shape[axis] = 1;
  shape = broadcast(shape, indices->shape());
  indices = b.expand(indices, shape);
  shape[axis] = x->size(axis);
  return b.apply(op::GatherElements{axis}, {b.expand(x, shape), indices});
}

Result masked_select(Builder& b, const Call& c) {
  const Shape shape = broadcast(c.tensor(0).shape(), c.tensor("mask").shape());
  return compress(b, flattened(b, b.expand(c.value(0), shape)), flattened(b, b.expand(c.value("mask"), shape)), 0);
}

Result masked_scatter(Builder& b, const Call& c) {
  const Shape shape = broadcast(c.tensor(0).shape(), c.tensor("mask").shape());
  Value* mask = b.expand(c.operand("mask", DType::kBool), shape);
  // The element in front serves the positions before the first that is true.
  Value* source = pad_axis(b, flattened(b, c.value("source")), 0, 1, 0);
  Value* numbers = b.apply(op::Cumulative{}, {flattened(b, b.cast(mask, DType::kI64))});
  return b.select(mask, b.gather(source, b.reshape(numbers, shape), 0), c.value(0));
}

Result nonzero(Builder& b, const Call& c) { return non_zero(b, c.value(0)); }

Result nonzero_by_axis(Builder& b, const Call& c) {
  Items columns;
  for (Value* column : true_positions(b, at_least_vector(b, c.value(0))))
    columns.emplace_back(c.memory().create(column));
  return make_list(std::move(columns));
}

Result nonzero_padded(Builder& b, const Call& c) {
  Value* rows = non_zero(b, c.value(0));
  const Dim size = c.size("size");
  return b.slice(pad_axis(b, rows, 0, 0, size, c.operand("fill_value", DType::kI64)), 0, 0, size);
}

Result one_hot_classes(Builder& b, const Call& c) {
  Value* x = c.value(0);
  Dim classes = c.size("num_classes");
  if (classes == -1) classes = b.read_sizes(b.add(b.reduce(op::ReduceFn::kMax, x, iota(0, x->rank())), 1), true).at(0);
  // Looking the classes up refuses those that are out of range.
  return b.cast(one_hot(b, b.gather(b.iota(classes), x, 0), classes, -1), DType::kI64);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"index|_unsafe_index(Tensor self, Tensor?[] indices)", index},
    {"_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill)", masked_index},
    {"index_put|_unsafe_index_put|_index_put_impl(Tensor self, Tensor?[] indices, Tensor values, "
     "bool accumulate=False, bool unsafe=False)",
     index_put},
    {"index_select(Tensor self, int dim, Tensor index)", index_select},
    {"gather(Tensor self, int dim, Tensor index, bool sparse_grad=False)", gather},
    {"take(Tensor self, Tensor index)", take},
    {"take_along_dim(Tensor self, Tensor indices, int? dim=None)", take_along},
    {"masked_select(Tensor self, Tensor mask)", masked_select},
    {"masked_scatter(Tensor self, Tensor mask, Tensor source)", masked_scatter},
    {"nonzero|argwhere(Tensor self)", nonzero},
    {"nonzero_numpy(Tensor self)", nonzero_by_axis},
    {"where(Tensor condition)", nonzero_by_axis},
    {"nonzero_static(Tensor self, int size, int fill_value=-1)", nonzero_padded},
    {"one_hot(Tensor self, int num_classes=-1)", one_hot_classes},
});

}  // namespace

Operators indexing_operators() { return kOperators; }

}  // namespace stretto::torch
