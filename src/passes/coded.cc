#include "passes/coded.h"

#include <algorithm>
#include <cmath>

#include "passes/pattern.h"

namespace stretto::passes {
namespace {

// Exporters put a transpose or a reshape between weights and their layer, and seldom more.
constexpr int kMaxRearrangements = 3;

bool is_one_constant(const Value* x) { return x->constant() != nullptr && x->constant()->count() == 1; }

double number(const Value* x) { return x != nullptr ? x->constant()->to_vector<double>()[0] : 0; }

bool serves_as_weights(const Value* x, int rearrangements) {
  return std::ranges::any_of(x->users(), [&](const Node* user) {
    if (user->is_any<op::MatMul, op::Conv>()) return user->input(kWeights) == x;
    if (user->is_any<op::Reshape, op::Transpose>()) {
      return rearrangements > 0 && serves_as_weights(user->output(), rearrangements - 1);
    }
    return is<op::Gather>(*user) && user->input(1)->dependence() == Dependence::kData;
  });
}

}  // namespace

Coded inputs_of(const Node& node) { return {node.input(0), node.input(1), node.input(2)}; }

std::optional<Coded> dequantized(const Value* x) {
  return made_by<op::Dequantize>(x) != nullptr ? std::optional(inputs_of(*x->producer())) : std::nullopt;
}

bool has_one_grid(const Coded& x) {
  return is_one_constant(x.scale) && (x.zero_point == nullptr || is_one_constant(x.zero_point)) &&
         number(x.scale) > 0 && std::isnormal(static_cast<float>(number(x.scale)));
}

bool have_same_grid(const Coded& a, const Coded& b) {
  return has_one_grid(a) && has_one_grid(b) && number(a.scale) == number(b.scale) &&
         number(a.zero_point) == number(b.zero_point);
}

bool keeps_grid(const Node& node) {
  if (const auto* resize = node.as<op::Resize>()) {
    return resize->interpolation == op::Interpolation::kNearest && resize->coordinates != op::Coordinates::kCrop;
  }
  if (is<op::Pad>(node)) return node.input(1) == nullptr || uniform_value(node.input(1)) == 0;
  return node.is_any<op::Reshape, op::Transpose, op::Slice>();
}

int64_t column_axis(const Op& product, int64_t weights_rank) {
  const auto* matmul = std::get_if<op::MatMul>(&product);
  return matmul == nullptr ? 0 : weights_rank - (matmul->transpose_b ? 2 : 1);
}

bool dequantizes_weights(const Node& node) {
  return is<op::Dequantize>(node) && serves_as_weights(node.output(), kMaxRearrangements);
}

}  // namespace stretto::passes
