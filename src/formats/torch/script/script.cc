#include "formats/torch/script/script.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/state.h"

namespace stretto::torch::script {
namespace {

using Names = std::vector<std::string>;

// Views and strides of 0 let a small file stand for weights of any size.
constexpr int64_t kMaxRepeatedBytes = int64_t{4} << 30;
// Enough for a configuration or a vocabulary.
constexpr size_t kMaxExtraBytes = size_t{1} << 20;

template <typename T>
Names names_of(const std::vector<T>& values) {
  Names names;
  for (const T& value : values) names.push_back(value.name);
  return names;
}

const Function& find_forward(const Class& type) {
  // An overloaded method, as the recurrent modules have, is saved with a number for each form.
  for (const std::string_view name : {"forward", "forward__0"}) {
    if (const Function* method = type.find_method(name)) return *method;
  }
  Names methods;
  for (const auto& [name, method] : type.methods) methods.push_back(name);
  throw unsupported("the module has no forward method to run{}{}", methods.empty() ? "" : ", only ",
                    quote_all(methods));
}

/// Whether the type alone tells how many outputs there are.
bool is_tensors(const Expression& type) {
  return type.name == "Tensor" ||
         (type.type_name() == "Tuple" &&
          std::ranges::all_of(std::span(type.parts).subspan(type.parts.empty() ? 0 : 1), is_tensors));
}

std::vector<Port> untyped_ports(const Names& names) {
  std::vector<Port> ports;
  for (const std::string& name : names) ports.push_back({name, DType::kF32, std::nullopt, false});
  return ports;
}

Resources gather_resources(const Survey& survey, const ImportOptions& options) {
  Resources resources{{}, options.operators, survey.missing};
  std::set<std::string_view> storages;
  int64_t repeated = 0;
  for (const Survey::Weight& weight : survey.weights) {
    const StoredTensor& stored = *weight.tensor->tensor;
    try {
      repeated = checked_add(repeated, byte_size(stored.dtype, stored.shape));
      if (storages.insert(stored.key).second) repeated -= std::ssize(stored.storage.bytes());
      if (repeated > kMaxRepeatedBytes) throw over_limit("the weights are far larger than the file that holds them");
      resources.weights[weight.tensor] = stored.dense();
    } catch (const Error& error) {
      throw error.within("weight " + quote(weight.path));
    }
  }
  return resources;
}

Port make_port(const Input& input, const ImportOptions& options) {
  Port port{input.name, input.dtype, std::nullopt, false};
  const auto free_size = [&](size_t axis) { return Dim::symbol(fmt::format("{}_dim{}", input.name, axis)); };
  if (input.kind == Input::Kind::kNumber) port.shape = Shape();
  if (input.kind == Input::Kind::kNumbers) port.shape = {free_size(0)};
  const auto given = options.shapes.find(input.name);
  if (given == options.shapes.end()) return port;
  const Ints& sizes = given->second;
  if ((port.shape && port.shape->size() != sizes.size()) ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < -1 || size > kMaxSize; })) {
    throw invalid_argument("input {} cannot have the shape {}", quote(input.name), to_string(sizes));
  }
  port.shape.emplace();
  for (const int64_t size : sizes) port.shape->push_back(size < 0 ? free_size(port.shape->size()) : size);
  return port;
}

/// The ports with these names in this order, or all of them for no names.
std::vector<Port> choose(const std::vector<Port>& ports, const Names& names, std::string_view role) {
  std::vector<Port> chosen;
  for (const std::string& name : names.empty() ? names_of(ports) : names) {
    check_interrupt();
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) {
      throw invalid_argument("the model has no {0} {1}; its {0}s are {2}, and TorchScript cannot be cut elsewhere",
                             role, quote(name), quote_all(names_of(ports)));
    }
    if (std::ranges::count(chosen, name, &Port::name) > 0)
      throw invalid_argument("the {} {} is listed twice", role, quote(name));
    chosen.push_back(*port);
  }
  return chosen;
}

std::vector<Port> make_inputs(const Survey& survey, const ImportOptions& options) {
  std::vector<Port> all;
  for (const Input& input : survey.inputs) all.push_back(make_port(input, options));
  for (const auto& [name, sizes] : options.shapes) {
    if (std::ranges::count(all, name, &Port::name) > 0) continue;
    throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name), quote_all(names_of(all)));
  }
  std::vector<Port> chosen = choose(all, options.inputs, "input");
  for (const Port& port : all) {
    check_interrupt();
    if (std::ranges::count(chosen, port.name, &Port::name) > 0) continue;
    throw invalid_argument("the model also needs {}, which is not among the inputs asked for", quote(port.name));
  }
  return chosen;
}

Metadata collect_metadata(const ZipArchive& zip, const Archive& archive, const Function& method) {
  Metadata metadata{{"format", "torchscript"}, {"version", std::to_string(archive.version)}};
  Names optional;
  for (const Function::Parameter& parameter : method.parameters) {
    if (parameter.default_value) optional.push_back(parameter.name);
  }
  if (!optional.empty()) metadata.emplace_back("optional inputs", quote_all(optional));
  for (const std::string& name : zip.names()) {
    if (!name.starts_with("extra/")) continue;
    const Blob extra = zip.read(name);
    if (extra.size() <= kMaxExtraBytes && text_of(extra).find('\0') == std::string_view::npos) {
      metadata.emplace_back(name, text_of(extra));
    }
  }
  return metadata;
}

Item take_input(GraphMachine& m, const Input& input, Value* value) {
  if (input.kind == Input::Kind::kTensor) return m.memory().create(value);
  if (is_float(value->dtype()) && !is_float(input.dtype)) {
    throw bad_input("input {}: expected {}, got {}", quote(input.name), name(input.dtype), name(value->dtype()));
  }
  Builder& b = m.builder();
  // A list of ints is nearly always a shape or axes, in which the sign of each matters.
  const bool is_shape = input.kind == Input::Kind::kNumbers && input.dtype == DType::kI64;
  value =
      b.cast(is_shape ? b.constant(b.assume_constant(value, quote(input.name))) : m.take_numbers(value), input.dtype);
  return input.kind == Input::Kind::kNumber ? make_number(m.memory(), value)
                                            : m.call("prim::tolist", {m.memory().create(value)});
}

Value* read_output(GraphMachine& m, const Output& output) {
  try {
    const std::optional<DType> numbers = output.value.is<List>() ? number_type_of(*output.type) : std::nullopt;
    return m.read(numbers ? m.invoke("aten::tensor", {{output.value}, {{"dtype", dtype_code(*numbers)}}})
                          : output.value);
  } catch (const Error& error) {
    throw error.within("output " + quote(output.name));
  }
}

class ScriptModel : public Model {
 public:
  ScriptModel(const ZipArchive& zip, const ImportOptions& options)
      : archive_(zip),
        options_(options),
        method_(find_forward(archive_.root_class())),
        survey_(survey(archive_, method_, options)),
        resources_(gather_resources(survey_, options)),
        state_(archive_, survey_, resources_),
        metadata_(collect_metadata(zip, archive_, method_)),
        inputs_(make_inputs(survey_, options)),
        outputs_(find_outputs()) {}

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }
  std::vector<Variable> variables() const override { return state_.variables(); }

  Graph build(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) const override {
    Graph graph = build_outputs(types, specialization, options_.outputs);
    const Names names = output_names(graph);
    if (names != names_of(outputs_)) {
      throw unsupported(
          "for these inputs the model returns {}, not {}; give the inputs' shapes, or name the outputs to take",
          quote_all(names), quote_all(names_of(outputs_)));
    }
    return graph;
  }

 private:
  std::vector<Port> find_outputs() const {
    const std::optional<Names> probed = probe();
    if (!probed && !survey_.outputs && options_.outputs.empty()) {
      throw invalid_argument(
          "how many outputs the model has depends on its inputs; give the shapes of those, or name the outputs to "
          "take, "
          "such as \"output.0\"");
    }
    const std::vector<Port> ports =
        probed ? untyped_ports(*probed) : survey_.outputs.value_or(untyped_ports(options_.outputs));
    if (ports.empty()) throw invalid("the model has no outputs");
    return choose(ports, options_.outputs, "output");
  }

  /// The outputs for the declared shapes, where a list or a dict makes it worth a build to be sure.
  std::optional<Names> probe() const {
    if (is_tensors(result_type(archive_.root_class(), method_))) return std::nullopt;
    std::vector<Type> types;
    for (const Port& port : inputs_) {
      if (!port.shape) return std::nullopt;
      types.push_back({port.dtype, *port.shape});
    }
    for (const Variable& variable : state_.variables()) types.push_back(type_of(variable.initial));
    try {
      return output_names(build_outputs(types, std::make_shared<Specialization>(), {}));
    } catch (const std::runtime_error&) {
      return std::nullopt;  // It needs an example, or the inputs' types are not those that were guessed.
    }
  }

  Names output_names(const Graph& graph) const {
    return {graph.output_names().begin(), graph.output_names().end() - std::ssize(state_.variables())};
  }

  /// Builds with as few assumptions as the model allows. No names stand for all the outputs.
  Graph build_outputs(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization,
                      const Names& wanted) const {
    Assumptions kept = specialization->assumptions;
    for (Strategy strategy = Strategy::kGeneral;; specialization->assumptions = kept) {
      Graph graph;
      Builder b(graph, specialization);
      GraphMachine m(b, resources_, strategy);
      std::exception_ptr failure;
      try {
        run(m, types, wanted);
      } catch (const MissingOperator&) {
        throw;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnsupported || !m.has_left_open()) throw;
        failure = std::current_exception();
      }
      // Once a number is assumed, all that was built to leave it open is waste.
      const size_t assumed = kept.inputs.size();
      for (const std::string& name : m.open_numbers())
        kept.inputs.insert(specialization->assumptions.inputs.extract(name));
      if (kept.inputs.size() > assumed) continue;
      if (!failure) return graph;
      if (strategy == Strategy::kTraced) std::rethrow_exception(failure);
      strategy = m.open_numbers().empty() ? Strategy::kTraced : Strategy::kFixedNumbers;
    }
  }

  void run(GraphMachine& m, const std::vector<Type>& types, const Names& wanted) const {
    Graph& graph = m.builder().graph();
    std::map<std::string, Value*> inputs;
    for (const Port& port : inputs_) inputs[port.name] = graph.add_input(port.name, types.at(graph.inputs().size()));
    Values variables;
    for (const Variable& variable : state_.variables()) {
      variables.push_back(graph.add_input(variable.port.name, types.at(graph.inputs().size())));
    }
    const Values assigned = state_.thread_through(m, variables, [&](Module& module) {
      const auto take = [&](const Input& input) { return take_input(m, input, inputs.at(input.name)); };
      const Item result = module.call(method_, make_arguments(module, archive_, method_, options_, take));
      const std::vector<Output> outputs = flatten_result(module, result, result_type(archive_.root_class(), method_));
      for (const std::string& name : wanted.empty() ? names_of(outputs) : wanted) {
        check_interrupt();
        const auto output = std::ranges::find(outputs, name, &Output::name);
        if (output == outputs.end()) {
          throw invalid_argument("the model has no output {}; it returns {}", quote(name),
                                 quote_all(names_of(outputs)));
        }
        graph.add_output(name, read_output(m, *output));
      }
    });
    for (size_t i = 0; i < assigned.size(); ++i) graph.add_output(state_.variables()[i].port.name, assigned[i]);
  }

  Archive archive_;
  ImportOptions options_;
  const Function& method_;
  Survey survey_;
  Resources resources_;
  State state_;
  Metadata metadata_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

std::unique_ptr<Model> open(const ZipArchive& zip, const ImportOptions& options) {
  return std::make_unique<ScriptModel>(zip, options);
}

}  // namespace stretto::torch::script
