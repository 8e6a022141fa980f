// Sequences and optionals. A sequence stays a plain list of values for as long as its length and positions are known.
#include <array>

#include "formats/onnx/operators.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

// A longer sequence is cheaper in packed form than as a node for each tensor.
constexpr int64_t kMaxListedParts = 1024;

Value* position_of(Builder& b, const Call& node, size_t index) {
  return node.optional(index) != nullptr ? b.cast(node.scalar(index), DType::kI64) : nullptr;
}

Items empty(Builder& /*b*/, const Call& node) { return {List{node.dtype("dtype", DType::kF32)}}; }

Items construct(Builder& /*b*/, const Call& node) { return {List{node.input(0)->dtype(), node.inputs()}}; }

Items length(Builder& b, const Call& node) {
  const Item sequence = node.item(0);
  const auto* list = std::get_if<List>(&sequence);
  return b.size(list != nullptr ? std::ssize(list->tensors) : as_packed(b, sequence).length());
}

Items at(Builder& b, const Call& node) { return element_at(b, node.item(0), b.cast(node.scalar(1), DType::kI64)); }

Items insert(Builder& b, const Call& node) {
  return {with_element(b, node.item(0), node.input(1), position_of(b, node, 2))};
}

Items erase(Builder& b, const Call& node) {
  Value* position = position_of(b, node, 1);
  return {without_element(b, node.item(0), position != nullptr ? position : b.size(-1))};
}

Items join(Builder& b, const Call& node) {
  const Item sequence = node.item(0);
  const int64_t axis = node.integer("axis");
  if (const auto* list = std::get_if<List>(&sequence)) {
    return node.flag("new_axis") ? stack(b, list->tensors, axis) : b.concat(list->tensors, axis);
  }
  return (node.flag("new_axis") ? list_stack : list_concat)(b, as_packed(b, sequence), axis);
}

bool is_listable(const Dim& count) { return count.is_constant() && count.value() <= kMaxListedParts; }

Items divide(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Dim& size = x->size(axis);
  Value* lengths = node.optional(1);
  if (lengths != nullptr && lengths->rank() > 0) {
    if (!is_listable(lengths->size(0))) return {split_to_list(b, x, axis, b.cast(lengths, DType::kI64))};
    return {List{x->dtype(), split(b, x, axis, b.read_sizes(lengths, true))}};
  }

  const bool drops_axis = lengths == nullptr && !node.flag("keepdims", true);
  const Dim each = lengths != nullptr ? node.size(1) : 1;
  const Dim count = ceil_div(size, each);
  if (!is_listable(count)) {
    if (drops_axis) return {unstack_to_list(b, x, axis)};
    Value* left = b.sub(b.size(size), b.mul(b.iota(count), b.size(each)));
    return {split_to_list(b, x, axis, b.min(left, b.size(each)))};
  }
  List list{x->dtype()};
  for (int64_t i = 0; i < count.value(); ++i) {
    Value* part = b.slice(x, axis, each * i, i + 1 < count.value() ? each : size - each * i);
    list.tensors.push_back(drops_axis ? b.squeeze(part, {axis}) : part);
  }
  return {list};
}

Items make_optional(Builder& /*b*/, const Call& node) { return {node.item(0)}; }

Items has_element(Builder& b, const Call& node) {
  return b.scalar(DType::kBool, std::holds_alternative<Nothing>(node.item(0)) ? 0 : 1);
}

Items get_element(Builder& /*b*/, const Call& node) {
  if (std::holds_alternative<Nothing>(node.item(0))) throw invalid("the optional has no value");
  return {node.item(0)};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConcatFromSequence", join},
    {"Optional", make_optional},
    {"OptionalGetElement", get_element},
    {"OptionalHasElement", has_element},
    {"SequenceAt", at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", empty},
    {"SequenceErase", erase},
    {"SequenceInsert", insert},
    {"SequenceLength", length},
    {"SplitToSequence", divide},
});

}  // namespace

Operators sequence_operators() { return kOperators; }

}  // namespace stretto::onnx
