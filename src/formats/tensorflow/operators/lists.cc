// TensorLists, and the TensorArrays of TensorFlow 1, whose contents travel here with their flow and not their handle.
#include <algorithm>
#include <array>

#include "formats/tensorflow/operators.h"
#include "formats/tensorflow/tensor_list.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

TensorList list_at(const Call& node, size_t index) {
  const auto* list = std::get_if<TensorList>(&node.item(index));
  if (list == nullptr) throw invalid("input {} is not a list", index);
  return *list;
}

/// What an input tells of the elements' shape. A scalar stands for an unknown rank.
std::optional<Shape> element_shape(const Call& node, size_t index) {
  return node.input(index)->rank() == 1 ? known_sizes(node.input(index)) : std::nullopt;
}

std::optional<Shape> element_shape(const DeclaredShape& shape) {
  return shape ? std::optional(to_shape(*shape)) : std::nullopt;
}

/// The reader of a list to which nothing was written may know more of its elements than the list does.
TensorList informed(TensorList list, const std::optional<Shape>& element) {
  if (list.stacked != nullptr || !element) return list;
  if (!list.element || list.element->size() != element->size()) list.element = element;
  for (size_t axis = 0; axis < element->size(); ++axis) {
    if ((*list.element)[axis] == -1) (*list.element)[axis] = (*element)[axis];
  }
  return list;
}

Items one(TensorList list) { return Items(1, std::move(list)); }

TensorList unwritten(const Call& node, size_t shape_input, const Dim& length) {
  return {node.dtype("element_dtype"), element_shape(node, shape_input), length};
}

/// The index is input 1 and the element input 2, for arrays as for lists.
Items write_one(Builder& b, const Call& node, const TensorList& list, bool grows) {
  return one(write_rows(b, list, b.reshape(node.indices(1), {1}), b.unsqueeze(node.input(2), {0}), grows));
}

/// Parts of x along its first axis, of the given lengths.
Items split_into(Builder& b, const Call& node, TensorList list, Value* x) {
  const Shape lengths = node.sizes(2);
  list.reserved = 0;
  list.stacked = list.sizes = nullptr;
  for (Value* part : split(b, x, 0, lengths)) list = append(b, list, part);
  return one(list);
}

Items pop_back(Builder& b, const Call& node) {
  const TensorList list = informed(list_at(node, 0), element_shape(node, 1));
  Value* last = read_rows(b, list, b.size(list.length() - 1));
  return {resized(b, list, list.length() - 1), last};
}

Items scatter_new(Builder& b, const Call& node) {
  const Dim length = node.input_count() > 3 ? max(node.size(3, false), 0) : 0;
  return one(write_rows(b, unwritten(node, 2, length), node.indices(1), node.input(0), true));
}

Items list_element_shape(Builder& b, const Call& node) {
  const std::optional<Shape> element = list_at(node, 0).element;
  const DType dtype = node.dtype("shape_type");
  return element ? b.sizes(*element, dtype) : b.size(-1, dtype);
}

Items new_array(Builder& /*b*/, const Call& node) {
  const TensorList list{node.dtype("dtype"), element_shape(node.shape("element_shape")), node.size(0),
                        node.flag("dynamic_size")};
  return {Opaque{"the handle of a TensorArray"}, list};
}

Items concat_array(Builder& b, const Call& node) {
  std::optional<Shape> element = element_shape(node.shape("element_shape_except0"));
  if (element) element->insert(element->begin(), -1);
  return join_elements(b, informed(list_at(node, 1), element));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"EmptyTensorList", [](Builder&, const Call& n) { return one(unwritten(n, 0, 0)); }},
    {"TensorListReserve", [](Builder&, const Call& n) { return one(unwritten(n, 0, n.size(1))); }},
    {"TensorListFromTensor", [](Builder&, const Call& n) { return one(with_rows(unwritten(n, 1, 0), n.input(0))); }},
    {"TensorListScatter", scatter_new},
    {"TensorListScatterV2", scatter_new},
    {"TensorListSplit", [](Builder& b, const Call& n) { return split_into(b, n, unwritten(n, 1, 0), n.input(0)); }},
    {"TensorListSetItem",
     [](Builder& b, const Call& n) { return write_one(b, n, list_at(n, 0), n.flag("resize_if_index_out_of_bounds")); }},
    {"TensorListScatterIntoExistingList",
     [](Builder& b, const Call& n) { return one(write_rows(b, list_at(n, 0), n.indices(2), n.input(1), true)); }},
    {"TensorListPushBack", [](Builder& b, const Call& n) { return one(append(b, list_at(n, 0), n.input(1))); }},
    {"TensorListPopBack", pop_back},
    {"TensorListResize", [](Builder& b, const Call& n) { return one(resized(b, list_at(n, 0), n.size(1))); }},
    {"TensorListGetItem",
     [](Builder& b, const Call& n) -> Items {
       return read_rows(b, informed(list_at(n, 0), element_shape(n, 2)), n.scalar(1));
     }},
    {"TensorListGather",
     [](Builder& b, const Call& n) -> Items {
       return read_rows(b, informed(list_at(n, 0), element_shape(n, 2)), n.indices(1));
     }},
    {"TensorListStack",
     [](Builder& b, const Call& n) -> Items {
       return read_rows(b, informed(list_at(n, 0), element_shape(n, 1)), nullptr);
     }},
    {"TensorListConcat",
     [](Builder& b, const Call& n) -> Items {
       return join_elements(b, informed(list_at(n, 0), element_shape(n.shape("element_shape"))));
     }},
    {"TensorListConcatV2",
     [](Builder& b, const Call& n) -> Items { return join_elements(b, informed(list_at(n, 0), element_shape(n, 1))); }},
    {"TensorListLength",
     [](Builder& b, const Call& n) -> Items { return b.size(list_at(n, 0).length(), DType::kI32); }},
    {"TensorListElementShape", list_element_shape},

    {"TensorArrayV3", new_array},
    {"TensorArrayWriteV3",
     [](Builder& b, const Call& n) { return write_one(b, n, list_at(n, 3), list_at(n, 3).grows); }},
    {"TensorArrayScatterV3",
     [](Builder& b, const Call& n) {
       return one(write_rows(b, list_at(n, 3), n.indices(1), n.input(2), list_at(n, 3).grows));
     }},
    {"TensorArraySplitV3", [](Builder& b, const Call& n) { return split_into(b, n, list_at(n, 3), n.input(1)); }},
    {"TensorArrayReadV3", [](Builder& b, const Call& n) -> Items { return read_rows(b, list_at(n, 2), n.scalar(1)); }},
    {"TensorArrayGatherV3",
     [](Builder& b, const Call& n) -> Items {
       return read_rows(b, informed(list_at(n, 2), element_shape(n.shape("element_shape"))), n.indices(1));
     }},
    {"TensorArrayConcatV3", concat_array},
    {"TensorArraySizeV3",
     [](Builder& b, const Call& n) -> Items { return b.size(list_at(n, 1).length(), DType::kI32); }},
});

}  // namespace

Operators list_operators() { return kOperators; }

}  // namespace stretto::tensorflow
