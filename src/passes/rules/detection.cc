// Joins a detector's priors, decoding and suppression. The nodes have several outputs, so the rules are sweeps.
#include <algorithm>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

enum PriorOutput { kPriorBoxes, kPriorVariances };

Value* before_reshaping(Value* x) {
  while (made_by<op::Reshape>(x) != nullptr) x = x->producer()->input(0);
  return x;
}

/// The PriorBoxes nodes, if `x` is one output of each, end to end. Otherwise none.
std::vector<const Node*> heads_of(Value* x, PriorOutput output) {
  std::vector<const Node*> heads;
  for (Values parts{x}; !parts.empty();) {
    Value* part = before_reshaping(parts.back());
    parts.pop_back();
    const Node* node = part->producer();
    const auto* concat = made_by<op::Concat>(part);
    // Concats that share parts could stand for more heads than there are nodes.
    const bool may_open = concat != nullptr && (part == before_reshaping(x) || part->use_count() == 1);
    if (may_open && product(std::span(part->shape()).first(concat->axis)) == 1) {
      parts.insert(parts.end(), node->inputs().rbegin(), node->inputs().rend());
    } else if (made_by<op::PriorBoxes>(part) != nullptr && part == node->output(output)) {
      heads.push_back(node);
    } else {
      return {};
    }
  }
  return heads;
}

bool has_row_for_each_box(const Value* table, const Value* deltas) {
  return table->rank() == 2 && (table->size(0) != 1 || deltas->size(1) == 1);
}

// multiclass_nms(decode_boxes(deltas, concat(priors...), concat(variances...)), scores)
//   ->  detection_output(deltas, scores)
// Priors of any other origin, such as those of fixed sizes, which are constants by now, stay operands.
bool fuse_detection_output(Graph& graph, Node& node) {
  const auto* nms = node.as<op::MulticlassNms>();
  const auto* decode = made_by<op::DecodeBoxes>(node.input(0));
  if (nms == nullptr || decode == nullptr || node.inputs().size() != 2 || node.input(0)->use_count() > 1) return false;
  Value* deltas = node.input(0)->producer()->input(0);
  Value* priors = node.input(0)->producer()->input(1);
  Value* variances = node.input(0)->producer()->input(2);
  if (!has_row_for_each_box(priors, deltas)) return false;
  if (variances != nullptr && variances->rank() != 1 && !has_row_for_each_box(variances, deltas)) return false;

  op::DetectionOutput fused{nms->filter, nms->suppression, {}, decode->normalized};
  Values inputs{deltas, node.input(1)};
  const std::vector<const Node*> heads = heads_of(priors, kPriorBoxes);
  if (!heads.empty() && variances != nullptr && heads_of(variances, kPriorVariances) == heads) {
    for (const Node* head : heads) fused.heads.push_back(*head->as<op::PriorBoxes>());
  } else {
    inputs.insert(inputs.end(), {nullptr, priors, variances});
  }
  replace_node(graph, node, Builder(graph, node).apply_all(std::move(fused), std::move(inputs)));
  return true;
}

// suppression(boxes, transpose(scores))  ->  suppression(boxes, scores), with the classes on the other axis
template <typename Suppression>
bool absorb_transpose(Graph& graph, Node& node) {
  const auto* transpose = made_by<op::Transpose>(node.input(1));
  if (!is<Suppression>(node) || transpose == nullptr || transpose->order != Ints{0, 2, 1}) return false;
  Suppression flipped = *node.as<Suppression>();
  flipped.filter.classes_last = !flipped.filter.classes_last;
  Values inputs = node.inputs();
  inputs[1] = inputs[1]->producer()->input(0);
  replace_node(graph, node, Builder(graph, node).apply_all(std::move(flipped), std::move(inputs)));
  return true;
}

bool transpose_in_suppression(Graph& graph, Node& node) {
  return absorb_transpose<op::MulticlassNms>(graph, node) || absorb_transpose<op::DetectionOutput>(graph, node);
}

Rule sweep(std::string name, bool (*rewrite)(Graph&, Node&)) {
  return {std::move(name),
          [rewrite](Graph& graph) { return rewrite_nodes(graph, [&](Node& node) { return rewrite(graph, node); }); }};
}

}  // namespace

Rules detection_rules() {
  return {sweep("fuse-detection-output", fuse_detection_output),
          sweep("transpose-in-suppression", transpose_in_suppression)};
}

}  // namespace stretto::passes
