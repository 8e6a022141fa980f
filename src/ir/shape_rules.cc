#include "ir/shape_rules.h"

#include <algorithm>

#include "ir/graph.h"
#include "ir/shape_rules/rules.h"

namespace stretto {
namespace {

// Four times what any framework allows. A gather can double a rank, and some work on axes is quadratic or recursive.
constexpr int64_t kMaxRank = 1024;

void check_rank(const Type& type) {
  if (type.rank() > kMaxRank)
    throw over_limit("a tensor has {} axes, and at most {} are allowed", type.rank(), kMaxRank);
}

}  // namespace

std::vector<Type> infer_types(const Op& op, std::span<const Type* const> inputs) {
  for (const Type* type : inputs) {
    if (type != nullptr) check_rank(*type);
  }
  const shape_rules::Operands operands(inputs);
  std::vector<Type> types = std::visit([&](const auto& kind) { return shape_rules::infer(kind, operands); }, op);
  for (const Type& type : types) {
    check_rank(type);
    for (const Dim& size : type.shape) {
      if (provably_less(size, 0)) throw invalid("the result would have the shape {}", to_string(type.shape));
      if (provably_less(kMaxSize, size)) throw over_limit("a result of shape {} is too large", to_string(type.shape));
    }
  }
  return types;
}

std::vector<Type> infer_types(const Op& op, std::span<Value* const> inputs) {
  std::vector<const Type*> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), [](const Value* x) { return x != nullptr ? &x->type() : nullptr; });
  return infer_types(op, types);
}

Dim window_output_size(const op::Window& window, size_t axis, const Dim& size) {
  const Dim reach = Dim(window.kernel[axis] - 1) * window.dilations[axis] + 1;
  return floor_div(size + window.pad_before[axis] + window.pad_after[axis] - reach, window.strides[axis]) + 1;
}

}  // namespace stretto
