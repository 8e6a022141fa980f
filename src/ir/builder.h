// Adds nodes to a graph, folding small constants and shape arithmetic as it goes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.h"
#include "ir/specialization.h"

namespace stretto {

/// Every method checks its operands, and throws an error that names the cause. One that would change nothing returns
/// its input. Axes may count from the end. Larger composites are functions in ir/composites/.
class Builder {
 public:
  /// Appends to the graph.
  explicit Builder(Graph& graph, std::shared_ptr<Specialization> specialization = std::make_shared<Specialization>())
      : graph_(&graph), specialization_(std::move(specialization)) {}
  /// Inserts in front of `position`, and gives new nodes its origin.
  Builder(Graph& graph, const Node& position) : graph_(&graph), before_(&position), origin_(position.origin()) {}

  Graph& graph() const { return *graph_; }
  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // ---- Any operator ----

  /// Where every input is a small constant, so are the results. Where they are known sizes, so are the results.
  Values apply_all(Op op, Values inputs);
  /// The same, for the first output.
  Value* apply(Op op, Values inputs) { return apply_all(std::move(op), std::move(inputs)).at(0); }

  // ---- Sources ----

  Value* constant(Tensor tensor);
  Value* scalar(DType dtype, double value);
  /// A scalar of the type of `like`.
  Value* scalar(const Value* like, double value) { return scalar(like->dtype(), value); }
  /// A vector of sizes; a constant where they all are.
  Value* sizes(Shape values, DType dtype = DType::kI64);
  /// One size, as a scalar.
  Value* size(const Dim& value, DType dtype = DType::kI64);
  Value* full(DType dtype, Shape shape, double value) { return expand(scalar(dtype, value), std::move(shape)); }
  Value* iota(const Dim& count) { return apply(op::Iota{count}, {}); }

  // ---- From values to attributes ----

  /// The elements of an integer tensor as Dims. Where they are not known yet, a ReadSizes node binds new symbols to
  /// them. `natural` promises that none is negative, which the run then checks.
  Shape read_sizes(Value* x, bool natural = false);
  /// The elements of a value that must be known now, such as an axis. Where they depend on inputs or their sizes, the
  /// example decides and the graph assumes the same from then on. `what` names the value in errors.
  Tensor assume_constant(Value* x, std::string_view what);
  int64_t assume_constant(const Dim& size, std::string_view what);
  /// A symbol for a node to define, unique in the graph and its subgraphs.
  std::string new_symbol();
  const std::shared_ptr<Specialization>& specialization() const { return specialization_; }

  // ---- Elementwise ----

  Value* unary(op::Unary unary, Value* x);
  Value* unary(op::UnaryFn fn, Value* x) { return unary(op::Unary{fn}, x); }
  Value* binary(op::BinaryFn fn, Value* a, Value* b) { return apply(op::Binary{fn}, {a, b}); }
  Value* binary(op::BinaryFn fn, Value* a, double b) { return binary(fn, a, scalar(a, b)); }
  Value* binary(op::BinaryFn fn, double a, Value* b) { return binary(fn, scalar(b, a), b); }

  // Either operand may be a number.
  Value* add(auto a, auto b) { return binary(op::BinaryFn::kAdd, a, b); }
  Value* sub(auto a, auto b) { return binary(op::BinaryFn::kSub, a, b); }
  Value* mul(auto a, auto b) { return binary(op::BinaryFn::kMul, a, b); }
  Value* div(auto a, auto b) { return binary(op::BinaryFn::kDiv, a, b); }
  Value* min(auto a, auto b) { return binary(op::BinaryFn::kMin, a, b); }
  Value* max(auto a, auto b) { return binary(op::BinaryFn::kMax, a, b); }
  Value* equal(auto a, auto b) { return binary(op::BinaryFn::kEqual, a, b); }
  Value* less(auto a, auto b) { return binary(op::BinaryFn::kLess, a, b); }
  Value* less_equal(auto a, auto b) { return binary(op::BinaryFn::kLessEqual, a, b); }

  Value* exp(Value* x) { return unary(op::UnaryFn::kExp, x); }
  Value* log(Value* x) { return unary(op::UnaryFn::kLog, x); }
  Value* sqrt(Value* x) { return unary(op::UnaryFn::kSqrt, x); }
  Value* sigmoid(Value* x) { return unary(op::UnaryFn::kSigmoid, x); }
  Value* silu(Value* x) { return unary(op::UnaryFn::kSilu, x); }
  Value* gelu(Value* x) { return unary(op::UnaryFn::kGelu, x); }
  Value* logical_not(Value* x) { return unary(op::UnaryFn::kNot, x); }
  Value* is_nan(Value* x) { return logical_not(equal(x, x)); }
  Value* select(Value* condition, Value* a, Value* b) { return apply(op::Select{}, {condition, a, b}); }
  Value* cast(Value* x, DType to) { return x->dtype() == to ? x : apply(op::Cast{to}, {x}); }

  // ---- Shapes ----

  Value* reshape(Value* x, Shape shape);
  /// `axes` are positions in the result.
  Value* unsqueeze(Value* x, const Ints& axes);
  Value* squeeze(Value* x, const Ints& axes);
  Value* transpose(Value* x, Ints order);
  Value* move_axis(Value* x, int64_t from, int64_t to);
  /// [N, C, spatial...] to [N, spatial..., C], and back.
  Value* to_channels_last(Value* x) { return move_axis(x, 1, -1); }
  Value* to_channels_first(Value* x) { return move_axis(x, -1, 1); }
  /// To exactly this shape.
  Value* expand(Value* x, Shape shape);
  /// Along one axis, with bounds that are already in range.
  Value* slice(Value* x, int64_t axis, const Dim& start, const Dim& size, int64_t step = 1);
  Value* concat(Values parts, int64_t axis);
  Value* gather(Value* x, Value* indices, int64_t axis);

  // ---- Along axes ----

  Value* reduce(op::ReduceFn fn, Value* x, Ints axes, bool keep_axes = true);
  Value* softmax(Value* x, int64_t axis, bool log = false);
  /// NumPy's rule: a vector stands for a row on the left, or a column on the right.
  Value* matmul(Value* a, Value* b);

 private:
  Graph* graph_;
  const Node* before_ = nullptr;
  Origin origin_;
  std::shared_ptr<Specialization> specialization_;  ///< Null for a builder that inserts.
};

/// The elements, if they follow from constants alone. Computes them where they are not stored yet.
std::optional<Tensor> constant_value(const Value* x);
/// The elements as Dims, if the value is a small tensor of known integers.
std::optional<Shape> known_sizes(const Value* x);

}  // namespace stretto
