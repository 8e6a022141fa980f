#include "ir/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "ir/evaluate.h"
#include "ir/shape_rules.h"
#include "ir/size_folding.h"

namespace stretto {
namespace {

// Enough for shapes, paddings and per-channel vectors. Weights wait for the passes, which may find them dead or fold
// their transposes into a flag.
constexpr int64_t kMaxEagerElements = 4096;

bool is_small(const Type& type) {
  return is_static(type.shape) && provably_at_most(product(type.shape), kMaxEagerElements);
}

/// The results, if they are cheap to compute now.
std::optional<std::vector<Tensor>> fold_small_constants(const Op& op, const Values& inputs,
                                                        const std::vector<Type>& results) {
  if (is_dynamic(op) || !std::ranges::all_of(results, is_small)) return std::nullopt;
  // However small, quantised weights stay so, for their layer to run on integers.
  if (std::holds_alternative<op::Dequantize>(op)) return std::nullopt;
  std::vector<Tensor> tensors;
  for (const Value* input : inputs) {
    if (input != nullptr && (input->constant() == nullptr || !is_small(input->type()))) return std::nullopt;
    tensors.push_back(input != nullptr ? *input->constant() : Tensor());
  }
  SymbolSet symbols;
  collect_symbols(op, symbols);
  if (!symbols.empty()) return std::nullopt;
  try {
    return evaluate(op, tensors);
  } catch (const Error& error) {
    // An index out of range, say. It is only a fault if a run gets here, and that run reports it.
    if (error.kind() != ErrorKind::kBadInput) throw;
    return std::nullopt;
  }
}

Ints normalize_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) throw invalid("the axes {} repeat", to_string(axes));
  return axes;
}

}  // namespace

Values Builder::apply_all(Op op, Values inputs) {
  check_interrupt();
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  const std::vector<Type> results = infer_types(op, inputs);
  if (const auto tensors = fold_small_constants(op, inputs, results)) {
    Values values;
    for (const Tensor& tensor : *tensors) values.push_back(constant(tensor));
    return values;
  }
  if (std::optional<op::Sizes> folded = fold_sizes(op, inputs, results)) return apply_all(std::move(*folded), {});
  return graph_->add_node(std::move(op), std::move(inputs), origin_, before_).outputs();
}

Value* Builder::constant(Tensor tensor) {
  return graph_->add_node(op::Constant{std::move(tensor)}, {}, origin_, before_).output();
}

Value* Builder::scalar(DType dtype, double value) { return constant(Tensor::of<double>(dtype, {}, {value})); }

Value* Builder::sizes(Shape values, DType dtype) {
  const int64_t count = std::ssize(values);
  return apply(op::Sizes{std::move(values), {count}, dtype}, {});
}

Value* Builder::size(const Dim& value, DType dtype) { return apply(op::Sizes{{value}, {}, dtype}, {}); }

Value* Builder::unary(op::Unary unary, Value* x) { return unary.fn == op::UnaryFn::kIdentity ? x : apply(unary, {x}); }

Value* Builder::reshape(Value* x, Shape shape) {
  return shape == x->shape() ? x : apply(op::Reshape{std::move(shape)}, {x});
}

Value* Builder::unsqueeze(Value* x, const Ints& axes) {
  Shape shape = x->shape();
  for (const int64_t axis : normalize_axes(axes, x->rank() + std::ssize(axes))) shape.insert(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value* Builder::squeeze(Value* x, const Ints& axes) {
  const Ints removed = normalize_axes(axes, x->rank());
  Shape shape;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (!contains(removed, axis)) {
      shape.push_back(x->size(axis));
    } else if (provably_different(x->size(axis), 1)) {
      throw invalid("cannot squeeze axis {} of {}, whose size is not 1", axis, to_string(x->shape()));
    }
  }
  return reshape(x, std::move(shape));
}

Value* Builder::transpose(Value* x, Ints order) {
  for (int64_t& axis : order) axis = normalize_axis(axis, x->rank());
  return order == stretto::iota(0, x->rank()) ? x : apply(op::Transpose{std::move(order)}, {x});
}

Value* Builder::move_axis(Value* x, int64_t from, int64_t to) {
  from = normalize_axis(from, x->rank());
  Ints order = stretto::iota(0, x->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x->rank()), from);
  return transpose(x, std::move(order));
}

Value* Builder::expand(Value* x, Shape shape) {
  return shape == x->shape() ? x : apply(op::Expand{std::move(shape)}, {x});
}

Value* Builder::slice(Value* x, int64_t axis, const Dim& start, const Dim& size, int64_t step) {
  axis = normalize_axis(axis, x->rank());
  if (start == 0 && size == x->size(axis) && step == 1) return x;
  op::Slice slice{Shape(x->rank(), 0), x->shape(), Ints(x->rank(), 1)};
  slice.starts[axis] = start;
  slice.sizes[axis] = size;
  slice.steps[axis] = step;
  return apply(std::move(slice), {x});
}

Value* Builder::concat(Values parts, int64_t axis) {
  if (parts.empty() || parts[0] == nullptr) throw invalid("there is nothing to join");
  axis = normalize_axis(axis, parts[0]->rank());
  return parts.size() == 1 ? parts[0] : apply(op::Concat{axis}, std::move(parts));
}

Value* Builder::gather(Value* x, Value* indices, int64_t axis) {
  return apply(op::Gather{normalize_axis(axis, x->rank())}, {x, indices});
}

Value* Builder::reduce(op::ReduceFn fn, Value* x, Ints axes, bool keep_axes) {
  if (axes.empty()) return x;
  axes = normalize_axes(std::move(axes), x->rank());
  Value* kept = apply(op::Reduce{fn, axes}, {x});
  return keep_axes ? kept : squeeze(kept, axes);
}

Value* Builder::softmax(Value* x, int64_t axis, bool log) {
  return apply(op::Softmax{normalize_axis(axis, x->rank()), log}, {x});
}

Value* Builder::matmul(Value* a, Value* b) {
  if (b->rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a->rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  return apply(op::MatMul{}, {a, b});
}

}  // namespace stretto
