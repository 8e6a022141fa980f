// Tensor arrays, PIR's lists of operands, and assignment.
#include <algorithm>
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

// ---- Lists of operands ----

Items assign(Builder& /*b*/, const Call& c) { return {c.item("X|In")}; }
Items combine(Builder& /*b*/, const Call& c) { return {c.has("X*") ? c.inputs("X*") : Values()}; }

Items take_apart(Builder& /*b*/, const Call& c) {
  const Values tensors = c.inputs("X");
  return {tensors.begin(), tensors.end()};
}

Items pick(Builder& /*b*/, const Call& c) {
  const Values tensors = c.inputs("X");
  return tensors[normalize_axis(c.integer("index"), std::ssize(tensors))];
}

// ---- Arrays ----

Array array_of(const Call& c, Key key) {
  Item item = c.item(key);
  if (!std::holds_alternative<Array>(item)) throw invalid("the input is not a tensor array");
  return std::get<Array>(std::move(item));
}

Dim length_of(const Array& array) { return array.packed ? array.packed->length() : std::ssize(array.tensors); }

PackedList filled(Builder& b, const Array& array) {
  if (length_of(array) == 0) throw invalid("the tensor array is empty");
  return array.packed ? *array.packed : pack_list(b, array.tensors);
}

/// The position counted from the front, if it is a constant and the array is not packed. It is below `limit`.
std::optional<int64_t> known_position(const Array& array, const Value* position, int64_t limit) {
  const std::optional<Shape> known = known_sizes(position);
  if (array.packed || !known || !known->at(0).is_constant()) return std::nullopt;
  const int64_t index = known->at(0).value();
  const int64_t length = std::ssize(array.tensors);
  if (index < -length || index >= limit) throw invalid("an array of length {} has no position {}", length, index);
  return index < 0 ? index + length : index;
}

Value* element_at(Builder& b, const Array& array, Value* position) {
  if (const auto index = known_position(array, position, std::ssize(array.tensors))) return array.tensors[*index];
  return list_at(b, filled(b, array), position);
}

/// list[start:end], by Python's rules.
PackedList slice_list(Builder& b, const PackedList& list, const Dim& start, const Dim& end) {
  Value* counts = b.reduce(op::ReduceFn::kProd, list.shapes, {1}, false);
  const auto elements_before = [&](const Dim& bound) {
    return b.reduce(op::ReduceFn::kSum, slice_range(b, counts, 0, 0, bound), {0});
  };
  const Shape bounds = b.read_sizes(b.concat({elements_before(start), elements_before(end)}, 0), true);
  return {slice_range(b, list.elements, 0, bounds[0], bounds[1]), slice_range(b, list.shapes, 0, start, end)};
}

Items create(Builder& /*b*/, const Call& /*c*/) { return {Array()}; }
Items length(Builder& b, const Call& c) { return b.sizes({length_of(array_of(c, "X"))}); }
Items read(Builder& b, const Call& c) { return element_at(b, array_of(c, "X"), c.scalar("I", DType::kI64)); }

/// Replaces a tensor, or adds one at the end.
Items write(Builder& b, const Call& c) {
  Array array = array_of(c, "Array");
  Value* x = c.input("X");
  Value* position = c.scalar("I", DType::kI64);
  if (const auto index = known_position(array, position, std::ssize(array.tensors) + 1)) {
    array.tensors.resize(std::max(std::ssize(array.tensors), *index + 1));
    array.tensors[*index] = x;
    return {array};
  }
  const PackedList list = as_packed(b, array, x->dtype(), x->rank());
  const std::optional<Shape> known = known_sizes(position);
  if (known && known->at(0) == list.length()) return {Array{{}, list_insert(b, list, x, nullptr)}};
  const PackedList longer = list_insert(b, list, x, position);
  const Dim next = b.read_sizes(b.add(position, 1), true).at(0);
  const PackedList front = slice_list(b, longer, 0, next);
  const PackedList after = slice_list(b, list, next, kMaxSize);
  return {
      Array{{}, PackedList{b.concat({front.elements, after.elements}, 0), b.concat({front.shapes, after.shapes}, 0)}}};
}

Items pop(Builder& b, const Call& c) {
  Array array = array_of(c, "X");
  Value* position = c.scalar("I|index", DType::kI64, -1);
  Value* taken = c.wants("Out") ? element_at(b, array, position) : nullptr;
  if (const auto index = known_position(array, position, std::ssize(array.tensors))) {
    array.tensors.erase(array.tensors.begin() + *index);
  } else {
    array = {{}, list_erase(b, filled(b, array), position)};
  }
  return taken != nullptr ? Items{array, taken} : Items{array};
}

/// The second result has each tensor's size along the axis.
Items join(Builder& b, const Call& c) {
  const Array array = array_of(c, "X");
  const int64_t axis = c.integer("axis", 0);
  const bool stacks = c.flag("use_stack");
  Value* y = nullptr;
  if (array.packed) {
    y = stacks ? list_stack(b, *array.packed, axis) : list_concat(b, *array.packed, axis);
  } else {
    y = stacks ? stack(b, array.tensors, axis) : b.concat(array.tensors, axis);
  }
  if (!c.wants("OutIndex")) return y;
  const PackedList list = filled(b, array);
  return {y, b.cast(slice_at(b, list.shapes, 1, normalize_axis(axis, list.rank())), DType::kI32)};
}

template <bool GivesArray>
Items slice(Builder& b, const Call& c) {
  return slice_array(b, c, GivesArray);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"assign share_data memcpy memcpy_d2h memcpy_h2d",
     "assign assign_array assign_out share_data memcpy memcpy_d2h memcpy_h2d", "X -> Out", assign},
    {"print", "print", "In -> Out", assign},
    {"", "builtin.combine", "X* -> Out", combine},
    {"", "builtin.slice", "X -> Out", pick},
    {"", "builtin.split", "X -> Out*", take_apart},
    {"", "array_pop", "X I -> Array Out", pop},
    {"", "create_array", "-> Out", create},
    {"lod_array_length", "array_length", "X -> Out", length},
    {"read_from_array", "array_read", "X I -> Out", read},
    {"", "slice_array", "Input starts ends -> Out", slice<true>},
    {"", "slice_array_dense", "Input starts -> Out", slice<false>},
    {"tensor_array_to_tensor", "array_to_tensor", "X -> Out OutIndex", join},
    {"write_to_array", "array_write", "Array X I -> Out", write},
});

}  // namespace

PackedList as_packed(Builder& b, const Array& array, DType dtype, int64_t rank) {
  return length_of(array) == 0 ? empty_list(b, dtype, rank) : filled(b, array);
}

Items slice_array(Builder& b, const Call& c, bool gives_array) {
  Array array = array_of(c, "Input");
  Value* start = c.scalar("StartsTensor|StartsTensorList|starts", DType::kI64);
  if (!gives_array) return element_at(b, array, start);
  const Shape bounds = b.read_sizes(stack(b, {start, c.scalar("EndsTensor|EndsTensorList|ends", DType::kI64)}, 0));
  Value* chosen = slice_range(b, b.iota(length_of(array)), 0, bounds[0], bounds[1]);
  if (!array.packed && chosen->dependence() == Dependence::kNothing) {
    return {Array{permute(array.tensors, b.assume_constant(chosen, "the slice").to_vector<int64_t>())}};
  }
  return {Array{{}, slice_list(b, filled(b, array), bounds[0], bounds[1])}};
}

Operators array_operators() { return kOperators; }

}  // namespace stretto::paddle
