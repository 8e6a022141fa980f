// Computes at load time what depends on constants alone, where that saves more than it costs.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "ir/evaluate.h"
#include "passes/coded.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// A result may outgrow its operands up to this many elements. Past that it is better left to the plan.
constexpr double kMaxGrownElements = 1 << 16;

double count_elements(const Values& values) {
  double total = 0;
  for (const Value* value : values) {
    if (value == nullptr) continue;
    double count = 1;
    for (const Dim& size : value->shape()) count *= static_cast<double>(size.value());
    total += count;
  }
  return total;
}

bool takes_linear_time(const Node& node) {
  return !is<op::MatMul>(node) && !is<op::Conv>(node) && !is<op::ConvTranspose>(node) && !is<op::Attention>(node) &&
         !is<op::Recurrent>(node) && !is<op::Pool>(node) && !is<op::Nms>(node);
}

bool is_worth_folding(const Node& node) {
  const auto is_known = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  if (is<op::Constant>(node) || !std::ranges::all_of(node.inputs(), is_known) || is_dynamic(node.op())) return false;
  if (dequantizes_weights(node)) return false;
  SymbolSet symbols;
  collect_symbols(node, symbols);
  if (!symbols.empty()) return false;
  const double operands = count_elements(node.inputs());
  const double results = count_elements(node.outputs());
  // Where each result element reads many operand elements, the product of the two counts bounds the time taken.
  const double steps = takes_linear_time(node) ? results : operands * results;
  return results <= std::max(operands, kMaxGrownElements) && steps <= static_cast<double>(limits().folding);
}

/// All the weights of a 16-bit model come this way, so the conversion is a table.
template <typename Narrow>
Tensor widen(const Tensor& x) {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    Narrow narrow;
    for (float& value : values) {
      value = convert<float>(narrow);
      ++narrow.bits;
    }
    return values;
  }();
  Tensor result(DType::kF32, x.shape());
  auto* wide = reinterpret_cast<float*>(result.mutable_bytes());
  for (int64_t i = 0; i < x.count(); ++i) {
    uint16_t bits;
    std::memcpy(&bits, x.bytes() + (i * sizeof bits), sizeof bits);
    wide[i] = table[bits];
  }
  return result;
}

std::vector<Tensor> compute(const Node& node) {
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input != nullptr ? *input->constant() : Tensor());
  std::vector<Tensor> results;
  if (is<op::Cast>(node) && node.output()->dtype() == DType::kF32 && is_half(inputs[0].dtype())) {
    results = {inputs[0].dtype() == DType::kF16 ? widen<Float16>(inputs[0]) : widen<BFloat16>(inputs[0])};
  } else {
    results = evaluate(node.op(), inputs);
  }
  for (const Tensor& input : inputs) input.evict();
  return results;
}

int64_t fold_constants(Graph& graph) {
  return rewrite_nodes(graph, [&](Node& node) {
    if (!is_worth_folding(node)) return false;
    std::vector<Tensor> results;
    try {
      results = compute(node);
    } catch (const Error& error) {
      // An index out of range, say. It is only a fault if a run gets here, and that run reports it.
      if (error.kind() != ErrorKind::kBadInput) throw;
      return false;
    }
    Builder b(graph, node);
    Values constants;
    for (Tensor& result : results) constants.push_back(b.constant(std::move(result)));
    replace_node(graph, node, constants);
    return true;
  });
}

/// matmul(a, transpose(w))  ->  matmul(a, w, transpose_b), before folding can copy the weights.
Rule keep_weights_in_place() {
  return {"keep-weights-in-place", any<op::MatMul>(), [](Builder& b, const Match& m) -> Value* {
            Values inputs = m.node().inputs();
            const auto* transpose = made_by<op::Transpose>(inputs[kWeights]);
            if (transpose == nullptr || transpose->order != Ints{1, 0}) return nullptr;
            inputs[kWeights] = inputs[kWeights]->producer()->input(0);
            op::MatMul matmul = m.op<op::MatMul>();
            matmul.transpose_b = !matmul.transpose_b;
            return inputs[kWeights]->dependence() == Dependence::kNothing ? b.apply(matmul, inputs) : nullptr;
          }};
}

/// A branch or a loop's body gets its own node for each constant argument, so that its weights are constants too.
int64_t pass_constants_in(Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes()) {
    const auto* loop = node.as<op::Loop>();
    const size_t first_fixed = loop != nullptr ? 2 + loop->carried : 1;
    for (Graph* inner : subgraphs(node.op())) {
      for (size_t i = first_fixed; i < node.inputs().size(); ++i) {
        Value* parameter = inner->inputs()[i - 1];
        const Value* argument = node.input(i);
        if (argument->constant() == nullptr || parameter->use_count() == 0 || parameter->type() != argument->type()) {
          continue;
        }
        const Node* front = inner->nodes().empty() ? nullptr : &inner->nodes().front();
        inner->replace_uses(parameter, inner->add_node(argument->producer()->op(), {}, {}, front).output());
        ++count;
      }
    }
  }
  return count;
}

}  // namespace

Rules constant_rules() {
  return {keep_weights_in_place(), {"fold-constants", fold_constants}, {"pass-constants-in", pass_constants_in}};
}

}  // namespace stretto::passes
