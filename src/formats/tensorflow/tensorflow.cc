// Opens a frozen graph or a SavedModel: cuts it as asked, and checks that all of what remains can be imported.
#include "formats/tensorflow/tensorflow.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/tensorflow/ends.h"
#include "formats/tensorflow/operators.h"
#include "formats/tensorflow/resources.h"
#include "formats/tensorflow/scope.h"

namespace stretto::tensorflow {
namespace {

// ---- Neither format has a magic number, but both begin in ways that no ONNX file does ----

constexpr char kFirstMessage = '\x0a';
constexpr char kSecondMessage = '\x12';

/// Steps over a field's key and length, and returns the length. The file may end before the field does.
std::optional<size_t> enter_field(std::string_view& bytes, char key) {
  if (!bytes.starts_with(key)) return std::nullopt;
  size_t length = 0;
  for (size_t i = 1; i < std::min<size_t>(bytes.size(), 6); ++i) {
    length |= static_cast<size_t>(bytes[i] & 0x7f) << (7 * (i - 1));
    if ((bytes[i] & 0x80) != 0) continue;
    bytes.remove_prefix(i + 1);
    return length;
  }
  return std::nullopt;
}

std::string_view view_of(const Blob& content) {
  return {reinterpret_cast<const char*>(content.bytes().data()), content.size()};
}

/// It begins with a node, and that with its name and its operator's.
bool is_graph_def(std::string_view bytes) {
  if (!enter_field(bytes, kFirstMessage)) return false;
  const size_t name_length = enter_field(bytes, kFirstMessage).value_or(bytes.size());
  bytes.remove_prefix(std::min(name_length, bytes.size()));
  const std::optional<size_t> kind_length = enter_field(bytes, kSecondMessage);
  return kind_length && is_identifier(bytes.substr(0, *kind_length));
}

/// It begins with its version, and a graph whose description begins with its version, operators or tags.
bool is_saved_model(std::string_view bytes) {
  constexpr std::string_view kVersion = "\x08\x01";
  constexpr char kTags = '\x22';
  if (bytes.starts_with(kVersion)) bytes.remove_prefix(kVersion.size());
  return enter_field(bytes, kSecondMessage) && enter_field(bytes, kFirstMessage) &&
         (bytes.starts_with(kFirstMessage) || bytes.starts_with(kSecondMessage) || bytes.starts_with(kTags));
}

// ---- Ports ----

/// TensorFlow does not name sizes. Those of the inputs are taken to agree axis by axis, which helps the passes; a run
/// in which they differ gets a graph of its own.
Port make_port(const End& end, std::string_view prefix) {
  Port port{.name = end.name, .typed = end.is_declared};
  port.dtype = end.is_declared ? to_dtype(end.type_code) : find_dtype(end.type_code).value_or(DType::kF32);
  if (!end.shape) return port;
  Shape& shape = port.shape.emplace();
  for (const int64_t size : *end.shape) {
    const std::string name = shape.empty() && prefix.empty() ? "batch" : fmt::format("{}dim{}", prefix, shape.size());
    shape.push_back(size >= 0 ? size : Dim::symbol(name));
  }
  return port;
}

std::vector<Port> make_ports(const std::vector<End>& ends, bool are_inputs) {
  std::vector<Port> ports;
  for (const End& end : ends) {
    try {
      ports.push_back(make_port(end, are_inputs ? "" : fmt::format("output{}_", ports.size())));
    } catch (const Error& error) {
      throw error.within(fmt::format("{} {}", are_inputs ? "input" : "output", quote(end.name)));
    }
  }
  return ports;
}

void apply_shapes(std::vector<End>& inputs, const decltype(ImportOptions::shapes)& shapes) {
  for (const auto& [name, sizes] : shapes) {
    const auto input = std::ranges::find(inputs, plain_name(name), [](const End& end) { return plain_name(end.name); });
    if (input == inputs.end()) {
      std::vector<std::string> names(inputs.size());
      std::ranges::transform(inputs, names.begin(), &End::name);
      throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name), quote_all(names));
    }
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1 || size > kMaxSize; })) {
      throw invalid_argument("input {}: the given shape {} has a size out of range", quote(name), to_string(sizes));
    }
    if (input->is_declared && input->shape && input->shape->size() != sizes.size()) {
      throw invalid_argument("input {}: the shape {} is given, but the model declares rank {}", quote(name),
                             to_string(sizes), input->shape->size());
    }
    input->shape = sizes;
  }
}

class TensorFlowModel : public Model {
 public:
  TensorFlowModel(const SavedModel& model, const ImportOptions& options, SideFiles& files)
      : custom_operators_(options.operators) {
    const std::string signature = choose_signature(model, options.signature);
    Cut cut = cut_model(model, signature.empty() ? nullptr : &model.signatures.at(signature), options);
    body_ = std::move(cut.body);
    missing_ = check_operators(body_, custom_operators_);
    for (End& input : cut.inputs) {
      if (!input.is_declared) infer(input, model, {.signature = signature}, files);
    }
    apply_shapes(cut.inputs, options.shapes);
    inputs_ = make_ports(cut.inputs, true);
    outputs_ = make_ports(cut.outputs, false);
    resources_ = load_resources(body_, model, files);

    metadata_.emplace_back("format", model.is_frozen_graph ? "graphdef" : "savedmodel");
    if (!model.version.empty()) metadata_.emplace_back("producer", "tensorflow " + model.version);
    if (!signature.empty()) metadata_.emplace_back("signature", signature);
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }

  std::vector<Variable> variables() const override {
    std::vector<Variable> variables;
    for (const auto& [name, stored] : resources_) {
      if (stored.slot == kNone) continue;
      Port port{"variable " + name, stored.value.dtype()};
      if (stored.fixed_shape) port.shape = to_shape(stored.value.shape());
      variables.push_back({std::move(port), stored.value});
    }
    return variables;
  }

  Graph build(const std::vector<Type>& inputs, const std::shared_ptr<Specialization>& specialization) const override {
    Graph graph;
    Builder builder(graph, specialization);
    Items arguments;
    for (const Port& port : inputs_) arguments.emplace_back(graph.add_input(port.name, inputs.at(arguments.size())));
    const std::vector<Variable> kept = variables();
    Values state;
    for (const Variable& variable : kept) {
      state.push_back(graph.add_input(variable.port.name, inputs.at(graph.inputs().size())));
    }
    Import import{resources_, custom_operators_, missing_};
    Scope scope(import, body_, builder, state);
    const Items results = scope.run(arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      graph.add_output(outputs_[i].name, expect_tensor(results[i], "output " + quote(outputs_[i].name)));
    }
    for (size_t i = 0; i < kept.size(); ++i) graph.add_output(kept[i].port.name, scope.state()[i]);
    return graph;
  }

 private:
  /// Completes an input that is a value inside the graph, by importing what leads up to it.
  void infer(End& input, const SavedModel& model, ImportOptions options, SideFiles& files) const {
    options.outputs = {input.name};
    options.operators = custom_operators_;
    try {
      const TensorFlowModel upstream(model, options, files);
      std::vector<Port> ports = upstream.inputs();
      for (const Variable& variable : upstream.variables()) ports.push_back(variable.port);
      std::vector<Type> types;
      for (const Port& port : ports) {
        if (!port.shape) return;
        types.push_back({port.dtype, *port.shape});
      }
      const Type type = upstream.build(types, std::make_shared<Specialization>()).outputs()[0]->type();
      input = {input.name, type_code(type.dtype), Ints(), true};
      for (const Dim& size : type.shape) input.shape->push_back(size.is_constant() ? size.value() : -1);
    } catch (const Error&) {         // NOLINT(bugprone-empty-catch): the cut may be there to leave out just that part.
    } catch (const NeedsExample&) {  // NOLINT(bugprone-empty-catch): the first run will tell.
    }
  }

  CustomFactories custom_operators_;
  Body body_;
  std::string missing_;
  Resources resources_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Metadata metadata_;
};

}  // namespace

bool recognizes(const Blob& content) { return is_graph_def(view_of(content)) || is_saved_model(view_of(content)); }

std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options) {
  SideFiles files(path);
  if (!is_graph_def(view_of(content)))
    return std::make_unique<TensorFlowModel>(parse_saved_model(content), options, files);
  if (!options.signature.empty())
    throw invalid_argument("a frozen graph has no signatures; name its inputs and outputs");
  return std::make_unique<TensorFlowModel>(SavedModel{parse_graph_def(content), true}, options, files);
}

}  // namespace stretto::tensorflow
