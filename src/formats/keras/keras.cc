// Opens a Keras model: cuts it as asked, checks that all of what remains can be imported, and describes its ends.
#include "formats/keras/keras.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/text.h"
#include "formats/keras/definitions.h"
#include "formats/keras/scope.h"
#include "formats/keras/support.h"
#include "formats/keras/weights.h"

namespace stretto::keras {
namespace {

using Names = std::vector<std::string>;

Graph build_graph(const Network& network, const SavedFile& file, const std::vector<Type>& types,
                  const std::shared_ptr<Specialization>& specialization = std::make_shared<Specialization>()) {
  Graph graph;
  Builder builder(graph, specialization);
  Flows inputs;
  for (const End& input : network.inputs) inputs.push_back({graph.add_input(input.name, types.at(inputs.size()))});
  Scope scope(graph, file);
  const Flows outputs = scope.run(builder, network, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) graph.add_output(network.outputs[i].name, outputs[i].value);
  const Values states = scope.states();
  for (size_t i = 0; i < states.size(); ++i) graph.add_output(graph.inputs()[inputs.size() + i]->name(), states[i]);
  return graph;
}

Names names_of(const std::vector<End>& ends) {
  Names names;
  for (const End& end : ends) names.push_back(end.name);
  return names;
}

bool is_stateful(const Layer& layer, std::set<const Layer*>& visited) {
  if (!visited.insert(&layer).second) return false;
  return (layer.role == Layer::Role::kLayer && layer.config["stateful"].flag()) ||
         std::ranges::any_of(layer.parts, [&](const auto& part) { return is_stateful(*part.second, visited); }) ||
         std::ranges::any_of(layer.members, [&](const auto& member) { return is_stateful(*member, visited); });
}

// ---- Cutting ----

/// One of the model's own ends, or the first call of a layer: "lstm", or "lstm:1" for its second output.
End find_end(const Layer& model, const std::string& name) {
  for (const auto* ends : {&model.network.inputs, &model.network.outputs}) {
    if (const auto found = std::ranges::find(*ends, name, &End::name); found != ends->end()) return *found;
  }
  if (model.member(name) != nullptr) return {name, {name}};
  const size_t colon = name.rfind(':');
  Reference source{name.substr(0, colon)};
  const char* end = name.data() + name.size();
  if (colon != std::string::npos && model.member(source.layer) != nullptr &&
      std::from_chars(name.data() + colon + 1, end, source.output).ptr == end) {
    return {name, source};
  }
  throw invalid_argument("the model has no layer {} to cut at; its inputs are {} and its outputs {}", quote(name),
                         quote_all(names_of(model.network.inputs)), quote_all(names_of(model.network.outputs)));
}

std::vector<End> find_ends(const Layer& model, const Names& names) {
  std::vector<End> ends;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) throw invalid_argument("{} is listed twice", quote(name));
    ends.push_back(find_end(model, name));
  }
  return ends;
}

void drop_unused_inputs(Network& network) {
  std::set<Reference> used;
  for (const End& output : network.outputs) used.insert(output.source);
  for (const Step& step : network.steps) {
    for (const Reference& reference : step.references()) used.insert(reference);
  }
  std::erase_if(network.inputs, [&](const End& input) { return !used.contains(input.source); });
}

/// A shared layer may make several outputs, and one dictionary's key may cover several tensors.
void number_repeats(std::vector<End>& ends) {
  std::set<std::string> taken;
  std::map<std::string, int> repeats;
  for (End& end : ends) {
    const std::string stem = end.name;
    while (!taken.insert(end.name).second) end.name = fmt::format("{}_{}", stem, ++repeats[stem]);
  }
}

Network cut(const Layer& model, const Names& inputs, const Names& outputs) {
  Network network = model.network;
  if (!inputs.empty()) network.inputs = find_ends(model, inputs);
  if (!outputs.empty()) network.outputs = find_ends(model, outputs);
  if (network.outputs.empty()) throw invalid("the model has no outputs");
  if (const Names missing = schedule(network); !missing.empty()) {
    throw invalid_argument("the outputs also need {}, which is not among the inputs asked for", quote_all(missing));
  }
  if (inputs.empty() && !outputs.empty()) drop_unused_inputs(network);
  return network;
}

// ---- Ports ----

/// Every input shares one symbol for the batch.
Dim free_size(const std::string& input, size_t axis) {
  return Dim::symbol(axis == 0 ? "batch"
                               : fmt::format("{}_dim{}", input.starts_with('.') ? "input" + input : input, axis));
}

Shape make_shape(const std::string& input, const Ints& sizes) {
  Shape shape;
  for (const int64_t size : sizes) {
    if (size < -1) throw invalid_argument("the shape {} has a size below -1", to_string(sizes));
    if (size > kMaxSize) throw over_limit("the size {} is too large", size);
    shape.push_back(size >= 0 ? Dim(size) : free_size(input, shape.size()));
  }
  return shape;
}

Port declared_port(const std::string& name, const Item& config, bool frees_batch) {
  if (config["sparse"].flag() || config["ragged"].flag())
    throw unsupported("sparse and ragged tensors are not supported");
  Port port{name, config["dtype"].dtype(DType::kF32)};
  const Item& shape = config["batch_shape"].is_none() ? config["batch_input_shape"] : config["batch_shape"];
  if (shape.is_none()) return port;
  Ints sizes;
  for (const Item& size : shape.list())
    sizes.push_back(frees_batch && sizes.empty() ? -1 : std::max<int64_t>(size.integer(-1), -1));
  port.shape = make_shape(name, sizes);
  return port;
}

std::optional<std::vector<Type>> types_of(const std::vector<Port>& ports) {
  std::vector<Type> types;
  for (const Port& port : ports) {
    if (!port.shape) return std::nullopt;
    types.push_back({port.dtype, *port.shape});
  }
  return types;
}

class KerasModel : public Model {
 public:
  KerasModel(SavedFile file, const ImportOptions& options)
      : file_(std::move(file)), model_(read_model(file_.model, file_.writer)) {
    if (!is_model(*model_)) throw custom_model(*model_);
    number_repeats(model_->network.inputs);
    number_repeats(model_->network.outputs);
    std::set<const Layer*> visited;
    is_stateful_ = is_stateful(*model_, visited);

    network_ = cut(*model_, options.inputs, options.outputs);
    prepare(network_);
    for (const End& input : network_.inputs) inputs_.push_back(make_port(input, options));
    for (const End& output : network_.outputs) outputs_.push_back({output.name});
    for (const auto& [name, sizes] : options.shapes) {
      if (std::ranges::count(inputs_, name, &Port::name) > 0) continue;
      throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name),
                             quote_all(names_of(network_.inputs)));
    }
    if (is_stateful_) find_variables();
    metadata_ = {{"format", "keras"}, {"producer", "Keras " + file_.writer.release}};
    if (!model_->name.empty()) metadata_.emplace_back("name", model_->name);
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }
  std::vector<Variable> variables() const override { return variables_; }

  Graph build(const std::vector<Type>& inputs, const std::shared_ptr<Specialization>& specialization) const override {
    return build_graph(network_, file_, inputs, specialization);
  }

 private:
  void prepare(const Network& network) {
    check_support(network);
    load_weights(*model_, network, file_);
  }

  Port make_port(const End& input, const ImportOptions& options) {
    try {
      const Layer* source = model_->member(input.source.layer);
      if (source == nullptr) throw invalid("the model has no such layer");
      // A Sequential may record the size of the first batch that it happened to see, and Keras then takes any.
      const bool frees_batch = model_->kind == "Sequential" && !is_stateful_;
      Port port =
          source->kind == "InputLayer" ? declared_port(input.name, source->config, frees_batch) : inferred_port(input);
      const auto given = options.shapes.find(input.name);
      if (given == options.shapes.end()) return port;
      if (port.shape && port.shape->size() != given->second.size()) {
        throw invalid_argument("the shape {} is given, but the model declares rank {}", to_string(given->second),
                               port.shape->size());
      }
      port.shape = make_shape(input.name, given->second);
      return port;
    } catch (const Error& error) {
      throw error.within("input " + quote(input.name));
    }
  }

  /// The type of a layer's output, by importing what leads up to it.
  Port inferred_port(const End& end) {
    Port unknown{end.name, DType::kF32, std::nullopt, false};
    try {
      const Network upstream = cut(*model_, {}, {end.name});
      prepare(upstream);
      std::vector<Port> ports;
      for (const End& input : upstream.inputs) {
        const Layer* source = model_->member(input.source.layer);
        if (source == nullptr || source->kind != "InputLayer") return unknown;
        ports.push_back(make_port(input, {}));
      }
      const std::optional<std::vector<Type>> types = types_of(ports);
      if (!types) return unknown;
      const Type type = build_graph(upstream, file_, *types).outputs()[0]->type();
      Ints sizes;
      for (const Dim& size : type.shape) sizes.push_back(size.is_constant() ? size.value() : -1);
      return {end.name, type.dtype, make_shape(end.name, sizes)};
    } catch (const Error&) {
      return unknown;  // The cut may be there to leave out just the part that cannot be imported.
    } catch (const NeedsExample&) {
      return unknown;
    }
  }

  /// Keras saves no states, so all start at 0.
  void find_variables() {
    const std::optional<std::vector<Type>> types = types_of(inputs_);
    if (!types) throw invalid_argument("a stateful model needs the shapes of its inputs; give them with `shapes`");
    try {
      const Graph graph = build_graph(network_, file_, *types);
      for (const Value* state : std::span(graph.inputs()).subspan(inputs_.size())) {
        variables_.push_back(
            {{state->name(), state->dtype(), state->shape()}, Tensor::zeros(state->dtype(), to_ints(state->shape()))});
      }
    } catch (const NeedsExample& need) {
      throw unsupported("a stateful model must not depend on its first inputs: {}", need.what());
    }
  }

  SavedFile file_;
  std::shared_ptr<Layer> model_;
  bool is_stateful_ = false;
  Network network_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Variable> variables_;
  Metadata metadata_;
};

}  // namespace

bool recognizes(const Blob& content) { return is_saved_file(content); }

std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options) {
  return std::make_unique<KerasModel>(read_saved_file(content, path), options);
}

}  // namespace stretto::keras
