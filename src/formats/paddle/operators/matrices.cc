// Matrix products.
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/einsum.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

Value* operand(Builder& b, const Call& c, Key key, Key is_transposed) {
  Value* x = c.input(key);
  return c.flag(is_transposed) && x->rank() > 1 ? b.move_axis(x, -1, -2) : x;
}

Items matmul(Builder& b, const Call& c) {
  if (c.integer("head_number", 1) != 1) throw unsupported("a head_number other than 1 is not supported");
  Value* y = b.matmul(operand(b, c, "X", "trans_x|transpose_X|transpose_x"),
                      operand(b, c, "Y", "trans_y|transpose_Y|transpose_y|transpose_weight"));
  y = scaled(b, y, c.real("alpha", 1));
  return c.has("Bias") ? b.add(y, c.input("Bias")) : y;
}

/// The product over the axes of x from `x_kept` on, and those of y before `y_summed`.
Value* flattened_product(Builder& b, Value* x, int64_t x_kept, Value* y, int64_t y_summed) {
  const Shape columns = sizes_between(y, y_summed, y->rank());
  Value* matrix = b.reshape(y, {product(sizes_between(y, 0, y_summed)), product(columns)});
  return split_axis(b, b.matmul(merge_axes(b, x, x_kept, x->rank()), matrix), -1, columns);
}

Items mul(Builder& b, const Call& c) {
  return flattened_product(b, c.input("X"), c.integer("x_num_col_dims", 1), c.input("Y"),
                           c.integer("y_num_col_dims", 1));
}

Items fully_connected(Builder& b, const Call& c) {
  Value* y = flattened_product(b, c.input("Input"), c.integer("in_num_col_dims", 1), c.input("W"), 1);
  if (c.has("Bias")) y = b.add(y, c.vector("Bias", y->dtype()));
  return b.unary(named_activation(c.text("activation_type", "")), y);
}

Items add_product(Builder& b, const Call& c) {
  return b.add(scaled(b, b.matmul(c.input("X"), c.input("Y")), c.real("Alpha|alpha", 1)),
               scaled(b, c.input("Input"), c.real("Beta|beta", 1)));
}

Items times_vector(Builder& b, const Call& c) { return b.matmul(c.input("X"), c.input("Vec")); }

Items dot(Builder& b, const Call& c) {
  return b.reduce(op::ReduceFn::kSum, b.mul(c.input("X"), c.input("Y")), {-1}, false);
}

Items summation(Builder& b, const Call& c) { return einsum(b, c.text("equation"), c.inputs("Operands")); }

constexpr auto kOperators = std::to_array<Operator>({
    {"addmm", "addmm baddbmm", "Input X Y -> Out", add_product},
    {"dot", "dot", "X Y -> Out", dot},
    {"einsum", "einsum", "Operands -> Out", summation},
    {"fc", "fc", "Input W Bias -> Out", fully_connected},
    {"matmul matmul_v2 bmm", "matmul legacy_matmul bmm linear_v2", "X Y Bias -> Out", matmul},
    {"mul", "matmul_with_flatten", "X Y -> Out", mul},
    {"mv", "mv", "X Vec -> Out", times_vector},
});

}  // namespace

Operators matrix_operators() { return kOperators; }

}  // namespace stretto::paddle
