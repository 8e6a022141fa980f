// A SavedModel says how to load itself: its restoring operation assigns each variable a tensor of the checkpoint, and
// its initialisers fill the tables. Reading those operations gives the same pairs as running them would.
#include "formats/tensorflow/resources.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/tensorflow/checkpoint.h"
#include "ir/evaluate.h"

namespace stretto::tensorflow {
namespace {

struct Uses {
  std::map<std::string_view, const Operation*> used;
  std::set<std::string_view> assigned;
};

/// `arguments` has the name of each argument that is a resource.
void find_uses(const Body& body, const std::vector<std::string_view>& arguments, Uses& uses) {
  std::map<Edge, std::string_view> names;
  for (size_t i = 0; i < std::min(arguments.size(), body.arguments.size()); ++i)
    names[{body.arguments[i]}] = arguments[i];
  for (size_t index = 0; index < body.operations.size(); ++index) {
    const Operation& operation = body.operations[index];
    if (is_resource(operation.kind)) uses.used.emplace(names[{index}] = resource_name(operation), &operation);
    if (operation.bodies.empty()) {
      if (has_effects(operation)) uses.assigned.insert(names[operation.input(0)]);
      continue;
    }
    std::vector<std::string_view> passed;
    for (size_t i = operation.kind == "While" ? 0 : 1; i < operation.inputs.size(); ++i) {
      passed.push_back(names[operation.inputs[i]]);
    }
    for (const Body& inner : operation.bodies) find_uses(inner, passed, uses);
  }
}

class Loader {
 public:
  Loader(const SavedModel& model, SideFiles& files) : model_(model), files_(files), body_(model.graph.body) {
    Indices roots;
    for (size_t i = 0; i < body_.operations.size(); ++i) {
      const auto is_this = [&](std::string_view name) {
        return split_tensor_name(name).first == body_.operations[i].name;
      };
      // A frozen graph names no initialisers, but may have kept those of its tables.
      const std::string& kind = body_.operations[i].kind;
      const bool fills_table = model.is_frozen_graph && (kind == "InitializeTableV2" || kind == "LookupTableImportV2");
      if (fills_table || is_this(model.restorer) || std::ranges::any_of(model.initializers, is_this))
        roots.push_back(i);
    }
    Linker(model.graph.library).link(body_, roots);
    Boundary none;
    body_ = extract(body_, {}, roots, none);
    for (const Operation& operation : body_.operations) {
      const Operation& target = body_[source(body_, operation.input(0))];
      const bool fills = has_effects(operation) || operation.kind.starts_with("InitializeTable");
      if (fills && is_resource(target.kind)) fillers_.emplace(resource_name(target), &operation);
    }
  }

  Tensor variable(std::string_view name) {
    const auto [first, last] = fillers_.equal_range(name);
    for (auto filler = first; filler != last; ++filler) {
      const std::string& kind = filler->second->kind;
      if (kind != "Assign" && kind != "AssignVariableOp") continue;
      if (Tensor value = tensor_at(filler->second->input(1))) return value;
    }
    return checkpoint().read(key_from_objects(name));
  }

  /// The keys in ascending order, and their values.
  std::pair<Tensor, Tensor> table(std::string_view name) {
    const auto filler = fillers_.find(name);
    const Tensor keys = filler != fillers_.end() ? tensor_at(filler->second->input(1)) : Tensor();
    const Tensor values = keys ? tensor_at(filler->second->input(2)) : Tensor();
    if (!values) throw unsupported("only tables of numbers that are filled from constants are supported");
    if (keys.rank() != 1 || values.shape() != keys.shape()) throw invalid("the keys and values differ in shape");
    const std::vector<Tensor> ranked = evaluate(op::TopK{keys.count(), 0, false}, std::vector{keys});
    return {ranked[0], evaluate(op::Gather{0}, std::vector{values, ranked[1]})[0]};
  }

 private:
  Checkpoint& checkpoint() {
    if (!checkpoint_) checkpoint_.emplace(files_, "variables/variables");
    return *checkpoint_;
  }

  /// One element of a constant list of strings.
  std::string string_at(Edge list, size_t index) {
    const auto [entry, is_new] = lists_.try_emplace(list);
    if (is_new) entry->second = literal_at(body_, list).value_or(Literal()).strings;
    const std::vector<std::string>& strings = entry->second;
    return strings.empty() ? "" : strings[std::min(index, strings.size() - 1)];
  }

  /// The value, if it is a constant or comes from the checkpoint.
  Tensor tensor_at(Edge edge) {
    edge = source(body_, edge);
    const Operation& maker = body_[edge];
    if (maker.kind == "RestoreV2") {
      return checkpoint().read(string_at(maker.input(1), edge.output), string_at(maker.input(2), edge.output));
    }
    const std::optional<Literal> literal = literal_at(body_, edge);
    return literal ? all_elements(*literal) : Tensor();
  }

  /// For a variable that no operation restores. TensorFlow 1 keeps it under its own name.
  std::string key_from_objects(std::string_view name) {
    const std::string object_graph = "_CHECKPOINTABLE_OBJECT_GRAPH";
    const auto is_named = [&](const auto& object) { return object.second == name; };
    // Objects' names may repeat, and then do not tell which is meant.
    if (std::ranges::count_if(model_.variable_objects, is_named) != 1 || !checkpoint().contains(object_graph)) {
      return std::string(name);
    }
    if (keys_.empty()) keys_ = parse_checkpoint_keys(checkpoint().read_string(object_graph));
    const auto key = keys_.find(std::ranges::find_if(model_.variable_objects, is_named)->first);
    return key != keys_.end() ? key->second : std::string(name);
  }

  const SavedModel& model_;
  SideFiles& files_;
  Body body_;
  std::multimap<std::string_view, const Operation*> fillers_;
  std::optional<Checkpoint> checkpoint_;
  std::map<Edge, std::vector<std::string>> lists_;
  std::map<size_t, std::string> keys_;
};

Stored load(Loader& loader, std::string_view name, const Operation& operation) {
  Stored stored{std::string(name)};
  const bool is_table = operation.kind == "HashTableV2";
  try {
    if (is_table) {
      std::tie(stored.keys, stored.value) = loader.table(name);
      return stored;
    }
    stored.value = loader.variable(name);
    const Attribute* shape = operation.attribute("shape");
    stored.fixed_shape = shape != nullptr && shape->shapes == std::vector<DeclaredShape>{stored.value.shape()};
    if (stored.value.dtype() != to_dtype(operation.integer("dtype"))) {
      throw invalid("the checkpoint holds {}, which is not of its type", describe(stored.value));
    }
    return stored;
  } catch (const Error& error) {
    throw error.within(fmt::format("{} {}", is_table ? "table" : "variable", quote(name)));
  }
}

}  // namespace

std::string_view resource_name(const Operation& operation) {
  const std::string_view shared = operation.text("shared_name");
  return shared.empty() ? std::string_view(operation.name) : shared;
}

Resources load_resources(const Body& body, const SavedModel& model, SideFiles& files) {
  Uses uses;
  find_uses(body, {}, uses);
  if (uses.used.empty()) return {};
  Loader loader(model, files);
  Resources resources;
  size_t slots = 0;
  for (const auto& [name, operation] : uses.used) {
    if (model.is_frozen_graph && operation->kind != "HashTableV2") {
      throw invalid("the graph is not frozen: it holds no value for the variable {}; freeze it, or export a SavedModel",
                    quote(name));
    }
    Stored& stored = resources[std::string(name)] = load(loader, name, *operation);
    if (uses.assigned.contains(name) && !stored.keys) stored.slot = slots++;
  }
  return resources;
}

}  // namespace stretto::tensorflow
