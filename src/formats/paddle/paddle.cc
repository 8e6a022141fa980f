// Opens a Paddle model: cuts the program as asked, checks that what remains can be imported, and finds its parameters.
#include "formats/paddle/paddle.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "formats/paddle/legacy.h"
#include "formats/paddle/link.h"
#include "formats/paddle/liveness.h"
#include "formats/paddle/lod.h"
#include "formats/paddle/pir.h"
#include "formats/paddle/scope.h"

namespace stretto::paddle {
namespace {

constexpr std::string_view kLodSuffix = ".lod";

Program parse(const Blob& content) {
  Program program = is_pir_program(content) ? parse_pir_program(content) : parse_legacy_program(content);
  const NameSet sorted(program.parameters.begin(), program.parameters.end());
  program.parameters.assign(sorted.begin(), sorted.end());
  if (NameSet(program.main.arguments.begin(), program.main.arguments.end()).size() < program.main.arguments.size()) {
    throw invalid("the inputs {} repeat a name", quote_all(program.main.arguments));
  }
  return program;
}

// ---- Cutting ----

/// The variables that these names of variables or outputs stand for.
Names find_variables(const Program& program, const Names& names) {
  Names variables;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) throw invalid_argument("{} is listed twice", quote(name));
    const auto output = std::ranges::find(program.output_names, name);
    if (output == program.output_names.end() && !program.variables.contains(name)) {
      throw invalid_argument("the model has no variable {} to cut at; its inputs are {} and its outputs {}",
                             quote(name), quote_all(program.main.arguments), quote_all(program.output_names));
    }
    const bool is_output = output != program.output_names.end();
    variables.push_back(is_output ? program.main.results[output - program.output_names.begin()] : name);
  }
  return variables;
}

void set_ends(Program& program, const ImportOptions& options) {
  const Names inputs = find_variables(program, options.inputs);
  if (!options.outputs.empty()) {
    program.main.results = find_variables(program, options.outputs);
    program.output_names = options.outputs;
  }
  if (program.main.results.empty()) {
    throw invalid("the program has no outputs; save it with save_inference_model, or name its inputs and outputs");
  }
  if (inputs.empty()) return;
  program.main.arguments = inputs;
  for (Operation& operation : program.main.operations) {
    for (Slot& slot : operation.outputs) {
      std::ranges::replace_if(
          slot.variables, [&](const auto& name) { return std::ranges::count(inputs, name) > 0; }, "");
    }
  }
}

/// The parameters that a run reads and then assigns, which the next run therefore sees.
Names find_state(const Program& program) {
  const NameSet assigned = assigned_in({&program.main, 1});
  Names candidates;
  std::ranges::copy_if(program.parameters, std::back_inserter(candidates), [&](const std::string& name) {
    return assigned.contains(name) && std::ranges::count(program.main.arguments, name) == 0;
  });
  // The new value of one may be all that reads another.
  Names state;
  while (state.size() < candidates.size()) {
    check_interrupt();
    Block trial = program.main;
    trial.results.insert(trial.results.end(), state.begin(), state.end());
    const NameSet read = prune(trial);
    Names found = candidates;
    std::erase_if(found, [&](const std::string& name) { return !read.contains(name); });
    if (found.size() <= state.size()) break;
    state = std::move(found);
  }
  return state;
}

/// Leaves the operations between the ends that are asked for, and the new state. Returns the parameters that they read.
NameSet cut(Program& program, const Names& original_inputs, const Names& state, const ImportOptions& options) {
  Block& main = program.main;
  main.results.insert(main.results.end(), state.begin(), state.end());
  NameSet read = prune(main);
  main.results.resize(program.output_names.size());

  if (options.inputs.empty() && !options.outputs.empty()) {
    std::erase_if(main.arguments, [&](const std::string& name) { return !read.contains(name); });
  }
  for (const std::string& name : main.arguments) read.erase(name);
  for (const std::string& name : original_inputs) {
    if (!read.contains(name)) continue;
    throw invalid_argument("the outputs also need {}, which is not among the inputs asked for", quote(name));
  }
  std::erase_if(read, [&](const std::string& name) { return !std::ranges::binary_search(program.parameters, name); });
  return read;
}

// ---- Ports ----

/// Paddle has no names for free sizes, so each gets one of its own.
Port make_port(const std::string& name, const Declaration& declared, SymbolSet& taken) {
  Port port{name, declared.dtype.value_or(DType::kF32), std::nullopt, declared.dtype.has_value()};
  if (!declared.shape) return port;
  Shape shape;
  for (const int64_t size : *declared.shape) {
    if (size > kMaxSize) throw over_limit("the size {} of {} is too large", size, quote(name));
    const std::string stem = fmt::format("{}dim{}", is_identifier(name) ? name + '_' : "", shape.size());
    const std::string symbol = taken.contains(stem) ? fmt::format("{}_{}", stem, taken.size()) : stem;
    shape.push_back(size >= 0 ? Dim(size) : Dim::symbol(*taken.insert(symbol).first));
  }
  port.shape = std::move(shape);
  return port;
}

Declaration with_given_shape(Declaration declared, const std::string& name, const ImportOptions& options) {
  const auto given = options.shapes.find(name);
  if (given == options.shapes.end()) return declared;
  const Ints& sizes = given->second;
  if (declared.shape && declared.shape->size() != sizes.size()) {
    throw invalid_argument("the shape {} is given for {}, but the model declares rank {}", to_string(sizes),
                           quote(name), declared.shape->size());
  }
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; })) {
    throw invalid_argument("the shape {} that is given for {} has a size below -1", to_string(sizes), quote(name));
  }
  declared.shape = sizes;
  return declared;
}

std::string lod_name(const std::string& name) { return name + std::string(kLodSuffix); }

class PaddleModel : public Model {
 public:
  PaddleModel(Program program, const std::string& path, const ImportOptions& options)
      : program_(std::move(program)), custom_operators_(options.operators) {
    const Names original_inputs = program_.main.arguments;
    link_operators(program_, custom_operators_);
    set_ends(program_, options);
    state_ = find_state(program_);
    const NameSet needed = cut(program_, original_inputs, state_, options);
    check_operators(program_, custom_operators_);
    parameters_ = load_parameters(program_, needed, path, options);
    choose_lods(options.lod_outputs);
    make_ports(options);

    const bool is_legacy = program_.generation == Generation::kLegacy;
    metadata_ = {{"format", "paddle"}, {"program", is_legacy ? "legacy" : "pir"}};
    if (!program_.version.empty())
      metadata_.emplace_back(is_legacy ? "paddle_version" : "pir_version", program_.version);
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }

  std::vector<Variable> variables() const override {
    std::vector<Variable> variables;
    for (const std::string& name : state_) {
      const Tensor& initial = parameters_.at(name);
      variables.push_back({{name, initial.dtype(), to_shape(initial.shape())}, initial});
    }
    return variables;
  }

  Graph build(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) const override {
    Graph graph;
    Builder b(graph, specialization);
    Import import{program_, parameters_, custom_operators_};
    Scope scope(import, b);
    add_inputs(scope, types);
    scope.run(program_.main);
    add_outputs(scope);
    return graph;
  }

 private:
  void choose_lods(bool for_outputs) {
    lods_ = trace_lods(program_);
    if (!for_outputs) lods_ = {std::move(lods_.read_inputs)};
    std::ranges::copy_if(program_.main.arguments, std::back_inserter(inputs_with_lod_), [&](const std::string& name) {
      return lods_.read_inputs.contains(name) || lods_.passed_inputs.contains(name);
    });
  }

  void make_ports(const ImportOptions& options) {
    const Declaration offsets{DType::kI64, Ints{-1}};
    SymbolSet taken;
    const auto add_input = [&](const std::string& name, const Declaration& declared) {
      if (!declared.dtype) throw unsupported("the input {} is not a tensor of a supported type", quote(name));
      inputs_.push_back(make_port(name, with_given_shape(declared, name, options), taken));
      inputs_.back().fixed = options.shapes.contains(name);
    };
    for (const std::string& name : program_.main.arguments) add_input(name, program_.declaration(name));
    for (const std::string& name : inputs_with_lod_) add_input(lod_name(name), offsets);
    for (const auto& [name, sizes] : options.shapes) {
      if (std::ranges::count(inputs_, name, &Port::name) > 0) continue;
      throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name),
                             quote_all(program_.main.arguments));
    }

    const Names& names = program_.output_names;
    for (size_t i = 0; i < names.size(); ++i) {
      outputs_.push_back(make_port(names[i], program_.declaration(program_.main.results[i]), taken));
    }
    for (const size_t i : lods_.outputs) outputs_.push_back(make_port(lod_name(names[i]), offsets, taken));
  }

  void add_inputs(Scope& scope, const std::vector<Type>& types) const {
    Graph& graph = scope.builder().graph();
    const auto next = [&](const std::string& name) { return graph.add_input(name, types.at(graph.inputs().size())); };
    for (const std::string& name : program_.main.arguments) scope.assign(name, next(name));
    for (const std::string& name : inputs_with_lod_) {
      Value* x = expect_tensor(scope.find(name), quote(name));
      Value* offsets = next(lod_name(name));
      const Dim rows = x->size(0);
      scope.assign(name, Dense(x, lods_.read_inputs.contains(name) ? checked_lod(scope.builder(), offsets, rows, name)
                                                                   : offsets));
    }
    for (const std::string& name : state_) scope.assign(name, next(name));
  }

  void add_outputs(Scope& scope) const {
    Builder& b = scope.builder();
    const Items results = scope.find_all(program_.main.results);
    for (size_t i = 0; i < results.size(); ++i) {
      b.graph().add_output(outputs_[i].name, expect_tensor(results[i], "the output " + quote(outputs_[i].name)));
    }
    for (const size_t i : lods_.outputs) {
      Value* offsets = std::get<Dense>(results[i]).lod;
      b.graph().add_output(lod_name(outputs_[i].name), offsets != nullptr ? offsets : b.sizes({}));
    }
    for (const std::string& name : state_) b.graph().add_output(name, expect_tensor(scope.find(name), quote(name)));
  }

  Program program_;
  CustomFactories custom_operators_;
  Names state_;
  Parameters parameters_;
  LodEnds lods_;
  Names inputs_with_lod_;
  Metadata metadata_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace

bool recognizes(const Blob& content) { return is_legacy_program(content) || is_pir_program(content); }

std::unique_ptr<Model> open(const Blob& content, const std::string& path, const ImportOptions& options) {
  return std::make_unique<PaddleModel>(parse(content), path, options);
}

}  // namespace stretto::paddle
