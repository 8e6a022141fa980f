#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/overloaded.h"
#include "ir/evaluate.h"
#include "ir/precision.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

constexpr double kLargestF16 = 65504;
constexpr double kSmallestNormalF16 = 0x1p-14;

bool is_product(const Node& node) { return node.is_any<op::MatMul, op::Conv, op::ConvTranspose, op::Attention>(); }

/// Its results are about as large as its operands, or bounded.
bool keeps_range(const op::Unary& unary) {
  using enum op::UnaryFn;
  return unary.fn != kExp && unary.fn != kReciprocal && unary.fn != kSinh && unary.fn != kCosh && unary.fn != kTan;
}

bool keeps_range(const op::Binary& binary, bool squares) {
  using enum op::BinaryFn;
  return binary.fn != kPow && binary.fn != kDiv && !is_comparison(binary.fn) && !(binary.fn == kMul && squares);
}

bool keeps_range(const Node& node) {
  if (const auto* unary = node.as<op::Unary>()) return keeps_range(*unary);
  if (const auto* binary = node.as<op::Binary>()) return keeps_range(*binary, node.input(0) == node.input(1));
  if (const auto* reduce = node.as<op::Reduce>())
    return reduce->fn != op::ReduceFn::kSum && reduce->fn != op::ReduceFn::kProd;
  if (const auto* chain = node.as<op::Chain>()) {
    return std::ranges::all_of(chain->steps, [](const op::Chain::Step& step) {
      const auto* unary = std::get_if<op::Unary>(&step.op);
      return unary != nullptr ? keeps_range(*unary)
                              : keeps_range(std::get<op::Binary>(step.op), step.operands[0] == step.operands[1]);
    });
  }
  return node.is_any<op::Reshape, op::Transpose, op::Slice, op::Concat, op::Expand, op::Pad, op::Gather, op::Pool,
                     op::Resize, op::Softmax, op::LayerNorm, op::GroupNorm>();
}

/// A floor such as 1e-10 guards a logarithm or a division, and float16 would round it to 0.
bool has_tiny_floor(const Node& node) {
  const auto is_tiny = [](const op::Unary& f) {
    return f.fn == op::UnaryFn::kClamp && f.a > 0 && f.a < kSmallestNormalF16;
  };
  const Overloaded test{is_tiny,
                        [&](const op::Chain& chain) {
                          return std::ranges::any_of(chain.steps, [&](const op::Chain::Step& step) {
                            const auto* unary = std::get_if<op::Unary>(&step.op);
                            return unary != nullptr && is_tiny(*unary);
                          });
                        },
                        [&](const auto& other) {
                          if constexpr (requires { other.activation; }) return is_tiny(other.activation);
                          return false;
                        }};
  return std::visit(test, node.op());
}

class Narrower {
 public:
  Narrower(Graph& graph, DType dtype, const LayerSet& keep_f32) : graph_(graph), dtype_(dtype), keep_f32_(keep_f32) {}

  bool rewrite(Node& node) {
    if (!should_narrow(node)) return false;
    Builder b(graph_, node);
    Values inputs = node.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_operand(node, i)) inputs[i] = narrowed(b, is_mask(node, i) ? saturated(b, inputs[i]) : inputs[i]);
    }
    Value* result = b.apply(node.op(), std::move(inputs));
    Value* wide = b.cast(result, DType::kF32);
    results_[wide] = result;
    graph_.replace_uses(node.output(), wide);
    graph_.erase(node);  // Only this node, as the tables still point at the casts before it.
    return true;
  }

 private:
  static bool is_mask(const Node& node, size_t index) { return is<op::Attention>(node) && index == 3; }

  /// Not an index or a scale.
  static bool is_operand(const Node& node, size_t index) {
    return node.input(index) != nullptr && (index == 0 || !node.is_any<op::Gather, op::Resize>());
  }

  /// Whether its largest element is within the range that float16 holds to full precision. bfloat16 holds any.
  bool fits(const Tensor& constant) const {
    if (dtype_ != DType::kF16) return true;
    double largest = 0;
    for (const float x : constant.to_vector<float>())
      largest = std::max<double>(largest, std::isfinite(x) ? std::abs(x) : 0);
    return largest == 0 || (largest >= kSmallestNormalF16 && largest <= kLargestF16);
  }

  bool should_narrow(const Node& node) const {
    const bool product = is_product(node);
    if ((!product && !keeps_range(node)) || node.output()->dtype() != DType::kF32) return false;
    if (stays_f32(node, keep_f32_) || (dtype_ == DType::kF16 && has_tiny_floor(node))) return false;
    // An outer product gains nothing, and makes the angles of rotary embeddings from positions.
    if (is<op::MatMul>(node) && node.input(0)->size(-1) == 1) return false;
    bool follows = false;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!is_operand(node, i) || is_mask(node, i)) continue;
      const Value* x = node.input(i);
      follows = follows || results_.contains(x);
      if (x->constant() != nullptr ? !fits(*x->constant()) : !product && !results_.contains(x)) return false;
    }
    return product ? node.output()->dependence() == Dependence::kData : follows;
  }

  /// A mask's huge, finite entries stay finite, so that a row of nothing else is no NaN.
  static Value* saturated(Builder& b, Value* mask) {
    Value* bounded = b.unary({op::UnaryFn::kClamp, -kLargestF16, kLargestF16}, mask);
    return b.select(b.equal(mask, -std::numeric_limits<double>::infinity()), mask, bounded);
  }

  Value* narrowed(Builder& b, Value* x) {
    if (const auto result = results_.find(x); result != results_.end()) return result->second;
    Value*& cast = casts_[x];
    if (cast == nullptr) {
      cast = x->constant() != nullptr ? b.constant(evaluate(op::Cast{dtype_}, std::span(x->constant(), 1))[0])
                                      : b.cast(x, dtype_);
    }
    return cast;
  }

  Graph& graph_;
  DType dtype_;
  const LayerSet& keep_f32_;
  std::unordered_map<const Value*, Value*> results_;  ///< For each float32 stand-in, the result that it was cast from.
  std::unordered_map<const Value*, Value*> casts_;
};

}  // namespace

int64_t narrow_precision(Graph& graph, DType dtype, const LayerSet& keep_f32) {
  if (!is_half(dtype)) return 0;
  Narrower narrower(graph, dtype, keep_f32);
  const int64_t count = rewrite_nodes(graph, [&](Node& node) { return narrower.rewrite(node); });
  // Layers that share a mask now each prepare it.
  merge_duplicates().apply(graph);
  remove_dead_nodes().apply(graph);
  return count;
}

}  // namespace stretto::passes
