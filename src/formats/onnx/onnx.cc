// Opens an ONNX model: cuts the graph as asked, and checks that all of what remains can be imported.
#include "formats/onnx/onnx.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/ports.h"
#include "formats/onnx/schedule.h"
#include "formats/onnx/scope.h"
#include "formats/unsupported_operators.h"

namespace stretto::onnx {
namespace {

void check_opset(const Opsets& opsets) {
  if (const auto found = opsets.find(""); found != opsets.end() && found->second > kNewestOpset) {
    throw unsupported("the model uses opset {}, but the newest that Stretto reads is {}", found->second, kNewestOpset);
  }
}

/// Reports all at once the operators that nothing implements, in the graph and in whatever it reaches.
void check_operators(const ModelProto& model, const CustomFactories& custom) {
  MissingOperators missing;
  std::set<const FunctionProto*> called;
  std::vector<std::pair<const GraphProto*, const FunctionProto*>> pending{{&model.graph, nullptr}};
  while (!pending.empty()) {
    const auto [graph, owner] = pending.back();
    pending.pop_back();
    for (const NodeProto& node : graph->nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) pending.emplace_back(attribute.graph.get(), owner);
      }
      const std::string kind = node.kind();
      if (custom.contains(kind)) continue;
      if (const FunctionProto* function = model.function_for(node)) {
        check_opset(function->opsets);
        if (called.insert(function).second) pending.emplace_back(&function->body, function);
      } else if (find_converter(kind) == nullptr) {
        ++missing[kind];
      } else if (model.opset(node.domain, owner) < oldest_opset(kind)) {
        ++missing[fmt::format("{} before opset {}", kind, oldest_opset(kind))];
      }
    }
  }
  if (!missing.empty()) throw refuse_operators(missing);
}

Graph build_graph(const ModelProto& model, const GraphProto& proto, const CustomFactories& custom,
                  const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) {
  Graph graph;
  Builder builder(graph, specialization);
  Items inputs;
  for (size_t i = 0; i < proto.inputs.size(); ++i)
    inputs.emplace_back(graph.add_input(proto.inputs[i].name, types.at(i)));
  Import import{model, custom};
  const Items outputs = Scope(import, proto, builder).run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = proto.outputs[i].name;
    graph.add_output(name, expect_tensor(outputs[i], "output " + quote(name)));
  }
  return graph;
}

ValueInfoProto declare(const std::string& name, const Type& type) {
  ValueInfoProto value{name, "", type_code(type.dtype), std::vector<ValueInfoProto::Size>()};
  for (const Dim& size : type.shape) {
    if (size.is_constant()) {
      value.shape->emplace_back(size.value());
    } else {
      value.shape->emplace_back(size.symbol_name() != nullptr ? *size.symbol_name() : "");
    }
  }
  return value;
}

/// What the file says about the value of this name.
ValueInfoProto find_declaration(const GraphProto& graph, const std::string& name) {
  if (const auto stored = graph.initializers.find(name); stored != graph.initializers.end()) {
    return declare(name, type_of(stored->second.get()));
  }
  for (const auto* values : {&graph.inputs, &graph.outputs, &graph.value_info}) {
    if (const auto found = std::ranges::find(*values, name, &ValueInfoProto::name); found != values->end())
      return *found;
  }
  const auto makes_it = [&](const NodeProto& node) { return std::ranges::count(node.outputs, name) > 0; };
  if (!name.empty() && std::ranges::any_of(graph.nodes, makes_it)) return {name};
  throw invalid_argument("the model has no value {} to cut at; its inputs are {} and its outputs {}", quote(name),
                         quote_all(names_of(graph.inputs)), quote_all(names_of(graph.outputs)));
}

/// The type of a value that is to become an input. Importing what leads up to it is surer than the file's notes.
ValueInfoProto infer_declaration(const ModelProto& model, const std::string& name, const CustomFactories& custom) {
  ValueInfoProto declared = find_declaration(model.graph, name);
  if (std::ranges::count(model.graph.inputs, name, &ValueInfoProto::name) > 0) return declared;
  GraphProto upstream = model.graph;
  upstream.outputs = {declared};
  try {
    const std::set<std::string> used = schedule(upstream);
    std::erase_if(upstream.inputs, [&](const ValueInfoProto& input) { return !used.contains(input.name); });
    PortMaker ports(upstream);
    std::vector<Type> types;
    for (const ValueInfoProto& input : upstream.inputs) {
      const Port port = ports.make(input);
      if (!port.shape) return declared;
      types.push_back({port.dtype, *port.shape});
    }
    const Graph graph = build_graph(model, upstream, custom, types, std::make_shared<Specialization>());
    return declare(name, graph.outputs()[0]->type());
  } catch (const Error&) {
    return declared;  // The cut may be there to leave out just the part that cannot be imported.
  } catch (const NeedsExample&) {
    return declared;
  }
}

void expect_distinct(const Names& names, const ErrorMaker& error, std::string_view what) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty()) throw error("an {} has no name", what);
    if (!seen.insert(name).second) throw error("the {} {} is listed twice", what, quote(name));
  }
}

/// Leaves the main graph with the inputs and outputs that are asked for, and with the nodes between them.
void cut(ModelProto& model, const ImportOptions& options) {
  GraphProto& graph = model.graph;
  // Older files list their weights among the inputs.
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) { return graph.initializers.contains(input.name); });
  expect_distinct(names_of(graph.inputs), invalid, "input");
  expect_distinct(options.inputs, invalid_argument, "input");
  expect_distinct(options.outputs, invalid_argument, "output");

  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  for (const std::string& name : options.inputs) inputs.push_back(infer_declaration(model, name, options.operators));
  for (const std::string& name : options.outputs) outputs.push_back(find_declaration(graph, name));
  const Names original_inputs = names_of(graph.inputs);
  if (!inputs.empty()) graph.inputs = std::move(inputs);
  if (!outputs.empty()) graph.outputs = std::move(outputs);
  if (graph.outputs.empty()) throw invalid("the model has no outputs");

  const std::set<std::string> used = schedule(graph);
  for (const std::string& name : original_inputs) {
    if (!options.inputs.empty() && used.contains(name) && std::ranges::count(options.inputs, name) == 0) {
      throw invalid_argument("the outputs also need {}, which is not among the inputs asked for", quote(name));
    }
  }
  if (options.inputs.empty() && !options.outputs.empty()) {
    std::erase_if(graph.inputs, [&](const ValueInfoProto& input) { return !used.contains(input.name); });
  }
}

std::vector<Port> make_ports(PortMaker& maker, const std::vector<ValueInfoProto>& values, std::string_view role,
                             const decltype(ImportOptions::shapes)& shapes = {}) {
  std::vector<Port> ports;
  for (const ValueInfoProto& value : values) {
    const auto given = shapes.find(value.name);
    try {
      ports.push_back(maker.make(value, given != shapes.end() ? &given->second : nullptr));
    } catch (const Error& error) {
      throw error.within(fmt::format("{} {}", role, quote(value.name)));
    }
  }
  for (const auto& [name, sizes] : shapes) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name), quote_all(names_of(values)));
  }
  return ports;
}

Metadata collect_metadata(const ModelProto& model) {
  Metadata metadata{{"format", "onnx"}};
  if (!model.producer.empty()) metadata.emplace_back("producer", model.producer);
  if (model.opsets.contains("")) metadata.emplace_back("opset", std::to_string(model.opsets.at("")));
  std::set<std::string> keys{"format", "producer", "opset"};
  for (const auto& property : model.properties) {
    if (keys.insert(property.first).second) metadata.push_back(property);
  }
  return metadata;
}

class OnnxModel : public Model {
 public:
  OnnxModel(ModelProto model, const ImportOptions& options)
      : model_(std::move(model)), custom_operators_(options.operators), metadata_(collect_metadata(model_)) {
    check_opset(model_.opsets);
    for (auto& [key, function] : model_.functions) schedule(function.body);
    cut(model_, options);
    check_operators(model_, custom_operators_);
    PortMaker maker(model_.graph);
    inputs_ = make_ports(maker, model_.graph.inputs, "input", options.shapes);
    outputs_ = make_ports(maker, model_.graph.outputs, "output");
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }

  Graph build(const std::vector<Type>& inputs, const std::shared_ptr<Specialization>& specialization) const override {
    return build_graph(model_, model_.graph, custom_operators_, inputs, specialization);
  }

 private:
  ModelProto model_;
  CustomFactories custom_operators_;
  Metadata metadata_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options) {
  SideFiles files(path);
  return std::make_unique<OnnxModel>(parse_model(content, files), options);
}

}  // namespace stretto::onnx
