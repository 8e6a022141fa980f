// The passes together, on seeded random graphs: whatever they do, the results must not change.
#include <algorithm>
#include <random>

#include "ir/builder.h"
#include "ir/text.h"
#include "rewrites.h"

namespace stretto {
namespace {

/// Grows a graph by nodes that the rules like to move, merge and fuse.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    const Shape sizes{Dim::symbol("N"), Dim::symbol("M"), 1, 2, 3, 4, 6};
    Shape shape(2 + below(3));
    for (Dim& size : shape) size = sizes[below(std::ssize(sizes))];
    values_.push_back(graph_.add_input("x", {DType::kF32, shape}));
    for (int i = 0; i < 14; ++i) values_.push_back(grow(below(4) == 0 ? any_value() : values_.back()));
    graph_.add_output("y", values_.back());
    graph_.add_output("z", any_value());
  }

  std::string text() const { return to_text(graph_, INT64_MAX); }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Value* any_value() { return values_[below(std::ssize(values_))]; }

  Value* constant(const Ints& shape) {
    std::vector<double> elements(product(shape));
    for (double& element : elements) element = static_cast<double>(below(9) - 4) / 4;
    return b_.constant(Tensor::of(DType::kF32, shape, elements));
  }

  /// A constant that broadcasts to `x`.
  Value* constant_like(const Value* x) {
    Ints shape;
    for (const Dim& size : std::span(x->shape()).subspan(below(x->rank() + 1))) {
      shape.push_back(size.is_constant() && below(2) == 0 ? size.value() : 1);
    }
    return constant(shape);
  }

  /// The earliest value of the same shape.
  Value* partner(const Value* x) const {
    return *std::ranges::find_if(values_, [&](const Value* other) { return other->shape() == x->shape(); });
  }

  /// Joins two axes, or splits one.
  Value* reshape(Value* x, int64_t axis) {
    Shape shape = x->shape();
    if (axis > 0 && (x->rank() == 5 || (x->rank() > 2 && below(2) == 0))) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (x->rank() < 5) {
      const int64_t wanted = 2 + below(2);
      const int64_t factor = floor_div(shape[axis], wanted) * wanted == shape[axis] ? wanted : 1;
      shape[axis] = floor_div(shape[axis], factor);
      shape.insert(shape.begin() + axis + below(2), factor);
    }
    return b_.reshape(x, shape);
  }

  Value* grow(Value* x) {
    const int64_t axis = below(x->rank());
    Shape border(x->rank(), 0);
    border[axis] = 1;
    switch (below(16)) {
      case 0: return b_.unary(below(2) == 0 ? op::kRelu : op::Unary{op::UnaryFn::kTanh}, x);
      case 1: return b_.add(x, constant_like(x));
      case 2: return b_.mul(constant_like(x), x);
      case 3: return b_.add(x, partner(x));
      case 4: return b_.concat({x, partner(x)}, axis);
      case 5: return b_.slice(x, axis, 0, ceil_div(x->size(axis), 2), 1 + below(2));
      case 6: return b_.apply(op::Pad{border, Shape(x->rank(), 0)}, {x});
      case 7: return b_.mul(x, b_.reduce(op::ReduceFn::kMean, x, {axis}));
      case 8: return b_.softmax(x, axis);
      case 9: return x->size(-1).is_constant() ? b_.matmul(x, constant({x->size(-1).value(), 1 + below(4)})) : x;
      case 10:
      case 11:
      case 12: return reshape(x, axis);
      default: return b_.move_axis(x, axis, below(x->rank()));
    }
  }

  std::mt19937 random_;
  Graph graph_;
  Builder b_{graph_};
  Values values_;
};

TEST(RandomGraphs, KeepTheirMeaning) {
  for (unsigned seed = 0; seed < 1000; ++seed) ASSERT_TRUE(keeps_meaning(RandomGraph(seed).text())) << "seed " << seed;
}

}  // namespace
}  // namespace stretto
