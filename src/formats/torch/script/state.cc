#include "formats/torch/script/state.h"

#include <algorithm>

#include "base/text.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

// How many tensors and numbers a list, a dict or an object may come to hold. Each unused place costs a run very little.
constexpr size_t kContainerCapacity = 64;
constexpr size_t kObjectCapacity = 16;

bool is_leaf_type(const Expression& type) {
  return type.name == "Tensor" || (type.kind == Expression::Kind::kGlobal && number_type_of(type));
}

size_t capacity_of(const Expression& type) {
  if (is_leaf_type(type)) return 1;
  if (type.type_name() == "List" || type.type_name() == "Dict" || type.name == "Any") return kContainerCapacity;
  size_t total = type.name.starts_with("__torch__") ? kObjectCapacity : 0;
  for (const Expression& part : type.parts) total += capacity_of(part);
  return total;
}

Tensor nothing() { return {DType::kF32, {0}}; }
Tensor layout_tensor(const Ints& layout) { return Tensor::of(DType::kI64, {std::ssize(layout)}, layout); }

Flat flatten_attribute(Module& module, const Attribute& attribute) {
  Machine& m = module.machine();
  return flatten(m, m.call("aten::__getitem__", {attribute.owner(module).attributes, attribute.name}));
}

Value* read_leaf(GraphMachine& m, const Item& leaf, const std::string& name) {
  try {
    return m.read(leaf);
  } catch (const Error& error) {
    throw error.within("attribute " + quote(name));
  }
}

/// The storages of the tensors in one part of the state, before and after a run.
struct Holdings {
  std::vector<StorageRef> before;
  std::vector<StorageRef> after;
};

/// Variables have elements of their own, so a write to one cannot reach another.
void check_sharing(const std::vector<Holdings>& parts, const Memory& run) {
  std::multiset<StorageRef> kept;
  for (const Holdings& part : parts) kept.insert(part.after.begin(), part.after.end());
  const auto is_shared = [&](const StorageRef& storage) { return kept.count(storage) > 1; };
  for (const StorageRef& storage : run.written()) {
    const auto holds_it = [&](const Holdings& part) { return std::ranges::count(part.before, storage) > 0; };
    const auto owner = std::ranges::find_if(parts, holds_it);
    if (owner == parts.end()) throw unsupported("the model changes one of its weights in place");
    if (std::ranges::any_of(owner->after, is_shared)) {
      throw unsupported("the model changes in place a tensor that it keeps in two attributes");
    }
  }
}

}  // namespace

State::State(const Archive& archive, const Survey& survey, const Resources& resources) : archive_(archive) {
  for (const Survey::Weight& weight : survey.weights) {
    if (weight.is_written) add_weight(survey, weight, resources);
  }
  if (survey.assigned.empty()) return;
  Graph graph;
  Builder b(graph);
  GraphMachine m(b, resources, Strategy::kTraced);
  Module module(m, archive);
  for (const Attribute& attribute : survey.assigned) add_holder(m, module, attribute);
}

void State::add_weight(const Survey& survey, const Survey::Weight& weight, const Resources& resources) {
  for (const Survey::Weight& other : survey.weights) {
    if (&other == &weight || other.tensor->tensor->key != weight.tensor->tensor->key) continue;
    throw unsupported("the model changes {} in place, which shares its storage with {}", quote(weight.path),
                      quote(other.path));
  }
  const Tensor& initial = resources.weights.at(weight.tensor);
  weights_.push_back(weight.tensor);
  variables_.push_back(
      {{"self." + weight.path + "[...]", initial.dtype(), to_shape(initial.shape())}, initial.aligned()});
}

void State::add_holder(GraphMachine& m, Module& module, const Attribute& attribute) {
  const Instance& owner = attribute.owner(module);
  const std::string name = "self." + join_path(owner.path, attribute.name);
  const auto field = std::ranges::find(owner.type.fields, attribute.name, &std::pair<std::string, Expression>::first);
  const Expression type = field != owner.type.fields.end() ? field->second : Expression{.name = "Any"};
  const Flat initial = flatten_attribute(module, attribute);
  Holder& holder =
      holders_.emplace_back(attribute, name, std::nullopt, std::max(capacity_of(type), initial.leaves.size()));
  if (is_leaf_type(type)) {
    holder.fixed_layout = initial.layout;
  } else {
    variables_.push_back({{name + "[layout]", DType::kI64}, layout_tensor(initial.layout)});
  }
  m.spend(holder.capacity);
  for (size_t i = 0; i < holder.capacity; ++i) {
    const std::optional<Tensor> value =
        i < initial.leaves.size() ? constant_value(read_leaf(m, initial.leaves[i], name)) : nothing();
    if (!value) throw unsupported("the first value of {} is no constant", quote(name));
    Port port{holder.fixed_layout ? name : fmt::format("{}[{}]", name, i), value->dtype(), std::nullopt, false};
    if (holder.fixed_layout && number_type_of(type)) port = {name, value->dtype(), Shape()};
    variables_.push_back({std::move(port), value->aligned()});
  }
}

Values State::thread_through(GraphMachine& m, const Values& values, const std::function<void(Module&)>& run) const {
  Builder& b = m.builder();
  auto next = values.begin();
  Items written;
  std::vector<Holdings> holdings(holders_.size());
  for (const Pickled* weight : weights_) {
    const TensorRef tensor = m.replace_weight(*weight, *next++);
    written.emplace_back(tensor);
    holdings.push_back({{tensor.storage()}, {tensor.storage()}});
  }

  Module module(m, archive_);
  for (const Holder& holder : holders_) {
    const Ints layout = holder.fixed_layout ? *holder.fixed_layout
                                            : b.assume_constant(*next++, quote(holder.name)).to_vector<int64_t>();
    auto leaf = std::exchange(next, next + static_cast<int64_t>(holder.capacity));
    set_entry(m, holder.attribute.owner(module).attributes, holder.attribute.name,
              unflatten(module, layout, [&](std::optional<DType> number) -> Item {
                if (number) return make_number(m.memory(), m.take_numbers(*leaf++));
                TensorRef tensor = m.memory().create(*leaf++);
                holdings[&holder - holders_.data()].before.push_back(tensor.storage());
                return tensor;
              }));
  }

  // A memory of its own tells which of the module's tensors the run writes to.
  Memory memory(m.memory(), b, {});
  const GraphMachine::Scope scope(m, memory);
  const Snapshot snapshot(module);
  run(module);
  for (const Attribute& changed : snapshot.changed()) {
    if (std::ranges::count(holders_, changed, &Holder::attribute) > 0) continue;
    throw unsupported("the model assigns {} in a way that was not foreseen when it was opened",
                      quote(join_path(changed.owner(module).path, changed.name)));
  }

  Values results;
  for (const Item& weight : written) results.push_back(m.read(weight));
  for (const Holder& holder : holders_) {
    const Flat last = flatten_attribute(module, holder.attribute);
    if (last.leaves.size() > holder.capacity || holder.fixed_layout.value_or(last.layout) != last.layout) {
      throw unsupported("attribute {} comes to hold more than the {} it has room for", quote(holder.name),
                        plural(static_cast<int64_t>(holder.capacity), "value"));
    }
    if (!holder.fixed_layout) results.push_back(b.constant(layout_tensor(last.layout)));
    for (const Item& leaf : last.leaves) {
      results.push_back(read_leaf(m, leaf, holder.name));
      if (const auto* tensor = leaf.as<TensorRef>())
        holdings[&holder - holders_.data()].after.push_back(tensor->storage());
    }
    results.insert(results.end(), holder.capacity - last.leaves.size(), b.constant(nothing()));
  }
  check_sharing(holdings, memory);
  return results;
}

}  // namespace stretto::torch::script
