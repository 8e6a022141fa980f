#include "passes/axis_order.h"

#include <algorithm>

#include "base/overloaded.h"
#include "passes/pattern.h"

namespace stretto::passes {
namespace {

Op reorder(Op op, const Ints& order) {
  const Ints new_axis = inverse(order);
  const auto reorder_lists = [&](auto&... lists) { ((lists = permute(lists, order)), ...); };
  std::visit(Overloaded{[&](op::Slice& slice) { reorder_lists(slice.starts, slice.sizes, slice.steps); },
                        [&](op::Pad& pad) { reorder_lists(pad.before, pad.after); },
                        [&](op::Expand& expand) { reorder_lists(expand.shape); },
                        [&](op::Resize& resize) { reorder_lists(resize.sizes); },
                        [&](op::Reduce& reduce) {
                          reduce.axes = permute(new_axis, reduce.axes);
                          std::ranges::sort(reduce.axes);
                        },
                        [&](auto& other) {
                          if constexpr (requires { other.axis; }) other.axis = new_axis[other.axis];
                        }},
             op);
  return op;
}

bool is_ordered(const Node& node, size_t operand) {
  if (is<op::MatMul>(node)) return operand == kData || operand == kResidual;
  return operand == 0 ||
         !(is<op::Pad>(node) || is<op::Resize>(node) || is<op::Gather>(node) || is<op::LayerNorm>(node));
}

}  // namespace

bool is_elementwise(const Node& node) {
  return node.is_any<op::Unary, op::Binary, op::Select, op::Cast, op::Bitcast, op::Quantize, op::Dequantize>();
}

bool takes_any_axis_order(const Node& node) {
  // A constant table is best read by rows, as it is stored.
  if (is<op::Gather>(node)) return node.input(1)->rank() == 1 && node.input(0)->dependence() == Dependence::kData;
  return is_elementwise(node) || is<op::Concat>(node) || is<op::Slice>(node) || is<op::Pad>(node) ||
         is<op::Expand>(node) || is<op::Resize>(node) || is<op::Reduce>(node) || is<op::Cumulative>(node) ||
         is<op::Softmax>(node) || is<op::TopK>(node) || is<op::GatherElements>(node);
}

bool takes_any_row_order(const Node& node) {
  return is<op::LayerNorm>(node) || (is<op::MatMul>(node) && node.input(kWeights)->rank() == 2);
}

Values ordered_operands(const Node& node) {
  Values operands;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (is_ordered(node, i)) operands.push_back(node.input(i));
  }
  return operands;
}

Shape broadcast_shape(const Value* x, int64_t rank) {
  Shape shape = x->shape();
  shape.insert(shape.begin(), rank - x->rank(), 1);
  return shape;
}

Values compute_in_order(Builder& b, const Node& node, const Ints& order) {
  const int64_t rank = std::ssize(order);
  Values inputs = node.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value*& input = inputs[i];
    if (input == nullptr || input->rank() == 0) continue;
    if (is_ordered(node, i)) {
      input = b.transpose(b.reshape(input, broadcast_shape(input, rank)), order);
    } else if (is<op::Resize>(node)) {
      input = b.gather(input, b.sizes(to_shape(order)), -1);
    }
  }
  Values results = b.apply_all(reorder(node.op(), order), std::move(inputs));
  for (Value*& result : results) result = b.transpose(result, inverse(order));
  return results;
}

}  // namespace stretto::passes
