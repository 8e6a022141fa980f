#include "formats/tensorflow/ends.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/tensorflow/link.h"
#include "formats/tensorflow/prepare.h"

namespace stretto::tensorflow {
namespace {

using Names = std::vector<std::string>;
using Infos = decltype(Signature::inputs);

// Before this version of the format, a placeholder of unknown rank looked like a scalar.
constexpr int64_t kFirstWithScalarPlaceholders = 22;

bool is_placeholder(const Operation& operation) {
  return operation.kind == "Placeholder" || operation.kind == "PlaceholderV2";
}

std::string name_of(const Body& body, Edge edge) {
  return edge.output == 0 ? body[edge].name : fmt::format("{}:{}", body[edge].name, edge.output);
}

Names keys_of(const Infos& infos) {
  Names keys;
  for (const auto& [key, info] : infos) keys.push_back(key);
  return keys;
}

/// For each operation, whether its value follows from a placeholder's.
std::vector<bool> find_fed(const Body& body) {
  std::vector<Indices> users(body.operations.size());
  Indices pending;
  for (size_t index = 0; index < users.size(); ++index) {
    const Operation& operation = body.operations[index];
    for (const Edge input : operation.inputs) users[input.operation].push_back(index);
    if (operation.kind.starts_with("Placeholder")) pending.push_back(index);
  }
  std::vector<bool> fed(users.size());
  while (!pending.empty()) {
    const Indices next = std::move(users[pending.back()]);
    pending.pop_back();
    for (const size_t user : next) fed[user] = true;
    pending.insert(pending.end(), next.begin(), next.end());
  }
  return fed;
}

/// False for what saves, logs, checks or steers, and for what is left over inside branches and loops.
bool could_be_output(const Body& body, size_t index) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"Assert", "Enter", "LoopCond", "MergeV2Checkpoints", "NextIteration", "NoOp", "Placeholder", "PrintV2", "Queue",
       "Restore", "Save", "Switch", "TensorArrayClose"});
  const Operation& operation = body[source(body, {index})];
  const auto begins_with = [&](std::string_view prefix) { return operation.kind.starts_with(prefix); };
  const bool copies_input = is_placeholder(operation) && body.operations[index].kind == "Identity";
  return (copies_input || std::ranges::none_of(kPrefixes, begins_with)) && !has_effects(operation) &&
         !operation.kind.ends_with("Summary") && body.operations[index].name != "save/control_dependency";
}

/// The values that follow from a placeholder, and that nothing uses or waits for.
Names infer_outputs(const Body& body) {
  std::vector<bool> open = find_fed(body);
  for (const Operation& operation : body.operations) {
    for (const Edge input : operation.inputs) open[input.operation] = false;
    for (const size_t control : operation.controls) open[control] = false;
  }
  Names outputs;
  Names exits;  // Every variable of a loop has one, wanted or not.
  Budget budget;
  for (size_t index = 0; index < open.size(); ++index) {
    if (!open[index] || !could_be_output(body, index)) continue;
    const bool is_exit =
        body[source(body, {index})].kind == "Exit" &&
        (body.operations[index].kind != "Identity" || body.operations[index].name.find('/') != std::string::npos);
    const size_t count = output_count(body.operations[index]);
    budget.spend(count);
    for (size_t output = 0; output < count; ++output) {
      (is_exit ? exits : outputs).push_back(name_of(body, {index, output}));
    }
  }
  return outputs.empty() ? exits : outputs;
}

void expect_distinct(const Names& names, std::string_view role) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(plain_name(name)).second) throw invalid_argument("the {} {} is listed twice", role, quote(name));
  }
}

class Cutter {
 public:
  Cutter(const SavedModel& model, const Signature* signature)
      : model_(model), signature_(signature != nullptr ? *signature : Signature()), body_(model.graph.body) {
    index_names();
  }

  Cut run(const ImportOptions& options) && {
    const Names outputs = options.outputs.empty() ? own_outputs() : options.outputs;
    const Names inputs = options.inputs.empty() ? keys_of(signature_.inputs) : options.inputs;
    expect_distinct(inputs, "input");
    expect_distinct(outputs, "output");
    link(outputs);

    Edges results;
    for (const std::string& name : outputs) results.push_back(add_end(cut_.outputs, name, signature_.outputs));
    Boundary feeds;
    for (const std::string& name : inputs) feeds.arguments.push_back(add_end(cut_.inputs, name, signature_.inputs));
    for (const Edge edge : placeholders()) {
      if (std::ranges::count(feeds.arguments, edge) > 0) continue;
      feeds.arguments.push_back(edge);
      cut_.inputs.push_back(declare(name_of(body_, edge), edge));
    }
    cut_.body = prepare(extract(body_, results, {}, feeds));

    drop_unused_inputs(options.inputs.empty() && !options.outputs.empty() ? 0 : inputs.size());
    if (!options.inputs.empty() && cut_.inputs.size() > inputs.size()) {
      throw invalid_argument("the outputs also need {}, which is not among the inputs asked for",
                             quote(cut_.inputs[inputs.size()].name));
    }
    return std::move(cut_);
  }

 private:
  /// The graph's own names come first. A name inside a function counts if no other operation has it.
  void index_names() {
    const size_t own = model_.graph.body.operations.size();
    for (size_t index = places_.empty() ? 0 : own; index < body_.operations.size(); ++index) {
      if (body_.operations[index].kind == kMissing) continue;
      const auto [entry, is_new] = places_.emplace(body_.operations[index].name, index);
      if (!is_new && entry->second >= own) entry->second = kNone;
    }
  }

  Edge find(std::string_view name) const {
    const auto [operation, output] = split_tensor_name(name);
    const auto found = places_.find(operation);
    return found != places_.end() && found->second != kNone ? Edge{found->second, output} : Edge();
  }

  Names own_outputs() const {
    if (!model_.is_frozen_graph && signature_.outputs.empty()) {
      throw invalid("the SavedModel has no signature to run; export it with one, or name its inputs and outputs");
    }
    const Names names = model_.is_frozen_graph ? infer_outputs(body_) : keys_of(signature_.outputs);
    if (names.empty()) throw invalid("the graph computes nothing from a placeholder; name its inputs and outputs");
    return names;
  }

  void link(const Names& outputs) {
    Indices roots;
    for (const std::string& name : outputs) roots.push_back(find(name).operation);
    if (std::ranges::count(roots, kNone) > 0) {
      // The name is the signature's, or lies in a function.
      for (const auto& [key, info] : signature_.outputs) roots.push_back(find(info.tensor).operation);
    }
    for (const std::string& name : outputs) {
      const auto listed = signature_.outputs.find(plain_name(name));
      if (listed != signature_.outputs.end()) roots.push_back(find(listed->second.tensor).operation);
    }
    Linker(model_.graph.library).link(body_, roots);
    index_names();
  }

  /// Those that have defaults count only in a frozen graph that has no others.
  Edges placeholders() const {
    Edges plain;
    Edges with_defaults;
    for (size_t index = 0; index < body_.operations.size(); ++index) {
      if (is_placeholder(body_.operations[index])) plain.push_back({index});
      if (body_.operations[index].kind == "PlaceholderWithDefault") with_defaults.push_back({index});
    }
    return plain.empty() && model_.is_frozen_graph && cut_.inputs.empty() ? with_defaults : plain;
  }

  End declare(const std::string& name, Edge edge) const {
    const Operation& operation = body_[edge];
    End end{.name = name, .is_declared = operation.kind.starts_with("Placeholder")};
    for (const std::string_view key : {"T", "Tparams", "DstT", "out_type", "output_type", "dtype"}) {
      end.type_code = operation.integer(key, end.type_code);
    }
    for (const std::string_view key : {"_output_shapes", "output_shapes", "shape"}) {
      const Attribute* attribute = key != "shape" || end.is_declared ? operation.attribute(key) : nullptr;
      if (attribute == nullptr || edge.output >= attribute->shapes.size()) continue;
      const DeclaredShape& shape = attribute->shapes[edge.output];
      const bool is_ambiguous =
          key == "shape" && shape == Ints() && model_.graph.producer < kFirstWithScalarPlaceholders;
      if (shape && !is_ambiguous) end.shape = shape;
    }
    return end;
  }

  Edge add_end(std::vector<End>& ends, const std::string& name, const Infos& infos) const {
    if (const auto listed = infos.find(plain_name(name)); listed != infos.end()) {
      const TensorInfo& info = listed->second;
      if (info.tensor.empty())
        throw unsupported("{} is sparse or ragged, but only dense tensors are supported", quote(name));
      if (!find(info.tensor)) throw invalid("the signature names {}, which the graph lacks", quote(info.tensor));
      ends.push_back({name, info.type_code, info.shape, true});
      return find(info.tensor);
    }
    const Edge edge = find(name);
    if (!edge) throw no_such_value(name);
    ends.push_back(declare(name, edge));
    return edge;
  }

  Error no_such_value(const std::string& name) const {
    Names inputs = keys_of(signature_.inputs);
    if (model_.is_frozen_graph) {
      for (const Edge edge : placeholders()) inputs.push_back(name_of(body_, edge));
    }
    const Names outputs = model_.is_frozen_graph ? infer_outputs(model_.graph.body) : keys_of(signature_.outputs);
    return invalid_argument("the model has no value {} to cut at; its inputs are {} and its outputs {}", quote(name),
                            quote_all(inputs), quote_all(outputs));
  }

  /// The first `kept` stay in any case.
  void drop_unused_inputs(size_t kept) {
    Indices arguments;
    std::vector<End> inputs;
    for (size_t i = 0; i < cut_.inputs.size(); ++i) {
      if (i >= kept && cut_.body.arguments[i] == kNone) continue;
      arguments.push_back(cut_.body.arguments[i]);
      inputs.push_back(cut_.inputs[i]);
    }
    cut_.body.arguments = std::move(arguments);
    cut_.inputs = std::move(inputs);
  }

  const SavedModel& model_;
  Signature signature_;
  Body body_;
  std::map<std::string, size_t, std::less<>> places_;
  Cut cut_;
};

}  // namespace

std::string_view plain_name(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

Cut cut_model(const SavedModel& model, const Signature* signature, const ImportOptions& options) {
  return Cutter(model, signature).run(options);
}

}  // namespace stretto::tensorflow
