#include "formats/onnx/item.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "ir/composites/shapes.h"

namespace stretto::onnx {
namespace {

/// The position counted from the front, if it is a constant and the sequence is a plain list.
std::optional<int64_t> known_position(const Item& sequence, const Value* position, bool may_be_end) {
  const auto* list = std::get_if<List>(&sequence);
  if (list == nullptr) return std::nullopt;
  const int64_t length = std::ssize(list->tensors);
  if (position == nullptr) return length;
  const std::optional<Tensor> constant = constant_value(position);
  if (!constant) return std::nullopt;
  const int64_t index = constant->to_vector<int64_t>().at(0);
  if (index < -length || index >= length + (may_be_end ? 1 : 0)) {
    throw invalid("position {} is out of range for a sequence of length {}", index, length);
  }
  return index < 0 ? index + length : index;
}

}  // namespace

Value* expect_tensor(const Item& item, std::string_view what) {
  if (const auto* tensor = std::get_if<Value*>(&item)) return *tensor;
  if (std::holds_alternative<Nothing>(item)) throw invalid("{} is missing", what);
  throw invalid("{} is a sequence, where a tensor is expected", what);
}

Item capture_item(Item item, const Capture& capture) {
  std::visit(Overloaded{[](Nothing) {}, [&](Value*& tensor) { tensor = capture(tensor); },
                        [&](List& list) {
                          for (Value*& tensor : list.tensors) tensor = capture(tensor);
                        },
                        [&](PackedList& list) { list = {capture(list.elements), capture(list.shapes)}; }},
             item);
  return item;
}

PackedList as_packed(Builder& b, const Item& sequence, int64_t rank_if_empty) {
  if (const auto* packed = std::get_if<PackedList>(&sequence)) return *packed;
  const auto* list = std::get_if<List>(&sequence);
  if (list == nullptr) throw invalid("expected a sequence");
  return list->tensors.empty() ? empty_list(b, list->dtype, rank_if_empty) : pack_list(b, list->tensors);
}

Value* element_at(Builder& b, const Item& sequence, Value* position) {
  const auto* list = std::get_if<List>(&sequence);
  if (const auto index = known_position(sequence, position, false)) return list->tensors[*index];
  // Tensors of one shape keep it, which packing them would lose.
  const auto like_first = [&](const Value* tensor) { return tensor->shape() == list->tensors[0]->shape(); };
  if (list != nullptr && !list->tensors.empty() && std::ranges::all_of(list->tensors, like_first)) {
    return b.gather(stack(b, list->tensors, 0), position, 0);
  }
  return list_at(b, as_packed(b, sequence), position);
}

Item with_element(Builder& b, Item sequence, Value* tensor, Value* position) {
  if (const auto index = known_position(sequence, position, true)) {
    Values& tensors = std::get<List>(sequence).tensors;
    tensors.insert(tensors.begin() + *index, tensor);
    return sequence;
  }
  const PackedList list = as_packed(b, sequence, tensor->rank());
  return list.length() == 0 ? pack_list(b, {tensor}) : list_insert(b, list, tensor, position);
}

Item without_element(Builder& b, Item sequence, Value* position) {
  if (const auto index = known_position(sequence, position, false)) {
    Values& tensors = std::get<List>(sequence).tensors;
    tensors.erase(tensors.begin() + *index);
    return sequence;
  }
  return list_erase(b, as_packed(b, sequence), position);
}

}  // namespace stretto::onnx
