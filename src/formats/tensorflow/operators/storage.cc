// Constants, variables and lookup tables.
#include <array>
#include <bit>

#include "formats/tensorflow/operators/shared.h"
#include "formats/tensorflow/resources.h"
#include "formats/tensorflow/scope.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::BinaryFn;
using op::ScatterFn;

Items constant(Builder& b, const Call& node) {
  const Attribute* value = node.operation().attribute("value");
  if (value == nullptr) throw invalid("the constant has no value");
  const Literal literal = parse_literal(value->tensor);
  if (!literal.elements) return Items(1, Opaque{"a constant of strings or variants"});
  Value* elements = b.constant(literal.elements);
  const auto spread = [&](Value* x) { return b.expand(x, to_shape(literal.shape)); };
  if (!complex_part(literal.type_code)) return spread(elements);
  return Items(1, Complex{spread(slice_at(b, elements, -1, 0)), spread(slice_at(b, elements, -1, 1))});
}

Items handle(Builder& /*b*/, const Call& node) {
  const Stored& stored = node.scope().import().resources.find(resource_name(node.operation()))->second;
  return Items(1, Handle{&stored, node.kind().starts_with("Variable")});
}

const Handle& variable_of(const Call& node) {
  const auto* variable = std::get_if<Handle>(&node.item(0));
  if (variable == nullptr || variable->stored->keys) throw invalid("input 0 is not a variable");
  return *variable;
}

/// Freezing may have put a constant where the variable was.
Value* value_of(const Call& node) {
  return std::holds_alternative<Value*>(node.item(0)) ? node.input(0) : node.scope().read(variable_of(node));
}

/// The operators of TensorFlow 1 pass the reference on.
Items store(const Call& node, Value* value) {
  node.scope().write(variable_of(node), value);
  return Items(1, node.item(0));
}

template <BinaryFn kFn>
Items update(Builder& b, const Call& node) {
  return store(node, b.binary(kFn, value_of(node), node.input(1)));
}

/// Subtracting is adding the negative.
template <ScatterFn kFn, bool kNegates = false>
Items scatter(Builder& b, const Call& node) {
  Value* updates = kNegates ? b.unary(op::UnaryFn::kNeg, node.input(2)) : node.input(2);
  if (node.kind().find("Nd") == std::string::npos) {
    return store(node, scatter_rows(b, kFn, value_of(node), node.indices(1), updates));
  }
  return store(node, b.apply(op::ScatterNd{kFn}, {value_of(node), node.indices(1), updates}));
}

Items assign_slice(Builder& b, const Call& node) { return store(node, update_strided_slice(b, node, value_of(node))); }

Items gather(Builder& b, const Call& node) {
  const int64_t batch_rank = node.integer("batch_dims", 0);
  return gather_batched(b, value_of(node), node.indices(1), batch_rank, batch_rank);
}

const Stored& table_of(const Call& node) {
  const auto* table = std::get_if<Handle>(&node.item(0));
  if (table == nullptr || !table->stored->keys) throw invalid("input 0 is not a table");
  return *table->stored;
}

/// A binary search for the last key that is no greater, of all the elements at once.
Items look_up(Builder& b, const Call& node) {
  const Stored& table = table_of(node);
  Value* wanted = node.input(1);
  const int64_t count = table.keys.count();
  if (count == 0) return b.expand(node.input(2), wanted->shape());
  Value* keys = b.constant(table.keys);
  Value* place = b.full(DType::kI64, wanted->shape(), 0);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))); step > 0; step /= 2) {
    Value* further = b.min(b.add(place, b.size(step)), b.size(count - 1));
    place = b.select(b.less_equal(b.gather(keys, further, 0), wanted), further, place);
  }
  return b.select(b.equal(b.gather(keys, place, 0), wanted), b.gather(b.constant(table.value), place, 0),
                  node.input(2));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Const", constant},
    {"HostConst", constant},
    {"Variable", handle},
    {"VariableV2", handle},
    {"VarHandleOp", handle},
    {"ReadVariableOp", [](Builder&, const Call& n) -> Items { return value_of(n); }},
    {"VariableShape",
     [](Builder& b, const Call& n) -> Items {
       return b.sizes(value_of(n)->shape(), n.dtype("out_type", DType::kI32));
     }},
    {"VarIsInitializedOp", [](Builder& b, const Call&) -> Items { return b.scalar(DType::kBool, 1); }},
    {"ResourceGather", gather},
    {"ResourceGatherNd",
     [](Builder& b, const Call& n) -> Items { return b.apply(op::GatherNd{}, {value_of(n), n.indices(1)}); }},

    {"Assign", [](Builder&, const Call& n) { return store(n, n.input(1)); }},
    {"AssignVariableOp", [](Builder&, const Call& n) { return store(n, n.input(1)); }},
    {"AssignAdd", update<BinaryFn::kAdd>},
    {"AssignAddVariableOp", update<BinaryFn::kAdd>},
    {"AssignSub", update<BinaryFn::kSub>},
    {"AssignSubVariableOp", update<BinaryFn::kSub>},
    {"StridedSliceAssign", assign_slice},
    {"ResourceStridedSliceAssign", assign_slice},
    {"ScatterUpdate", scatter<ScatterFn::kReplace>},
    {"ScatterAdd", scatter<ScatterFn::kAdd>},
    {"ScatterSub", scatter<ScatterFn::kAdd, true>},
    {"ScatterNdUpdate", scatter<ScatterFn::kReplace>},
    {"ScatterNdAdd", scatter<ScatterFn::kAdd>},
    {"ResourceScatterUpdate", scatter<ScatterFn::kReplace>},
    {"ResourceScatterAdd", scatter<ScatterFn::kAdd>},
    {"ResourceScatterSub", scatter<ScatterFn::kAdd, true>},
    {"ResourceScatterMul", scatter<ScatterFn::kMul>},
    {"ResourceScatterMin", scatter<ScatterFn::kMin>},
    {"ResourceScatterMax", scatter<ScatterFn::kMax>},
    {"ResourceScatterNdUpdate", scatter<ScatterFn::kReplace>},
    {"ResourceScatterNdAdd", scatter<ScatterFn::kAdd>},
    {"ResourceScatterNdSub", scatter<ScatterFn::kAdd, true>},

    {"HashTableV2", handle},
    {"LookupTableFindV2", look_up},
    {"LookupTableSizeV2", [](Builder& b, const Call& n) -> Items { return b.size(table_of(n).keys.count()); }},
});

}  // namespace

Operators storage_operators() { return kOperators; }

}  // namespace stretto::tensorflow
