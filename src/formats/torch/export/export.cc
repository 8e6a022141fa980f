#include "formats/torch/export/export.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/export/archive.h"
#include "formats/torch/export/flow.h"
#include "formats/torch/export/interpreter.h"
#include "formats/torch/export/sizes.h"

namespace stretto::torch {
namespace exported {
namespace {

Value* value_of(Memory& memory, const Item& item) {
  if (const auto* tensor = item.as<TensorRef>()) return memory.read(*tensor);
  return to_scalar(memory, item, item.number_type().value_or(DType::kI64));
}

class ExportedModel : public Model {
 public:
  ExportedModel(Contents contents, const ImportOptions& options)
      : program_(std::move(contents.program)),
        weights_(std::move(contents.weights)),
        metadata_(std::move(contents.metadata)),
        custom_(options.operators) {
    if (!options.outputs.empty()) choose_outputs(options.outputs);
    const bool is_cut = !options.inputs.empty() || !options.outputs.empty();
    declare_inputs(is_cut ? cut(options.inputs) : user_inputs(), options.shapes);
    std::set<std::string> operators;
    collect_operators(program_.main, operators);
    require_operators(operators, custom_);
    declare_outputs();
    declare_variables();
  }

  const std::vector<Port>& inputs() const override { return inputs_; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  const Metadata& metadata() const override { return metadata_; }

  std::vector<Variable> variables() const override {
    std::vector<Variable> variables;
    for (const std::string& name : variables_) {
      const Tensor& initial = weights_.at(name).value;
      variables.push_back({{program_.weights.at(name).path, initial.dtype(), to_shape(initial.shape())}, initial});
    }
    return variables;
  }

  Graph build(const std::vector<Type>& types, const std::shared_ptr<Specialization>& specialization) const override {
    Graph graph;
    Builder b(graph, specialization);
    Memory memory(b);
    Scope scope;
    for (const Port& port : inputs_) {
      Value* input = graph.add_input(port.name, types.at(graph.inputs().size()));
      scope.emplace(port.name, declaration_of(port.name).is_number ? make_number(memory, input) : memory.create(input));
    }
    const Lookup sizes = bind_sizes(b, program_, graph.inputs());
    for (const std::string& name : variables_) {
      scope.emplace(name,
                    memory.create(graph.add_input(program_.weights.at(name).path, types.at(graph.inputs().size()))));
    }
    for (const auto& [name, weight] : weights_) {
      const TensorRef tensor = memory.create(b.constant(weight.value));
      scope.emplace(name, weight.is_complex ? Item(Complex{tensor}) : Item(tensor));
    }
    run_statements(memory, program_.main, scope, {custom_, sizes});
    for (const auto& [name, output] : program_.outputs)
      graph.add_output(name, value_of(memory, look_up(output, scope)));
    for (const std::string& name : variables_) {
      const Weight& weight = program_.weights.at(name);
      graph.add_output(weight.path,
                       value_of(memory, look_up({.name = weight.updated.empty() ? name : weight.updated}, scope)));
    }
    return graph;
  }

 private:
  const Declaration& declaration_of(const std::string& name) const {
    const auto found = program_.main.declarations.find(name);
    if (found == program_.main.declarations.end()) throw invalid("the program does not declare {}", quote(name));
    return found->second;
  }

  /// A number or a string that the exporter was given is a constant of the program, and no input.
  std::vector<std::string> user_inputs() const {
    std::vector<std::string> names;
    for (const Argument& input : program_.main.inputs) {
      if (!input.name.empty() && !weights_.contains(input.name)) names.push_back(input.name);
    }
    return names;
  }

  void expect_value(const std::string& name) const {
    if (program_.main.declarations.contains(name)) return;
    std::vector<std::string> outputs;
    for (const auto& output : program_.outputs) outputs.push_back(output.first);
    throw invalid_argument("the model has no value {} to cut at; its inputs are {} and its outputs {}", quote(name),
                           quote_all(user_inputs()), quote_all(outputs));
  }

  /// Each is one of the model's outputs, or the name of a node.
  void choose_outputs(const std::vector<std::string>& names) {
    std::vector<std::pair<std::string, Argument>> chosen;
    for (const std::string& name : names) {
      const auto own = std::ranges::find(program_.outputs, name, &std::pair<std::string, Argument>::first);
      if (own == program_.outputs.end()) expect_value(name);
      chosen.emplace_back(name, own != program_.outputs.end() ? own->second : Argument{.name = name});
    }
    program_.outputs = std::move(chosen);
  }

  /// Keeps what the outputs need, and what keeps the state that they read up to date. Returns the inputs.
  std::vector<std::string> cut(const std::vector<std::string>& asked) {
    std::ranges::for_each(asked, [&](const std::string& name) { expect_value(name); });
    const Names given(asked.begin(), asked.end());
    Names wanted;
    for (const auto& [name, output] : program_.outputs) wanted.insert(output.name);
    Names needed;
    for (size_t known = 0; std::exchange(known, wanted.size()) != wanted.size();) {
      Function trial = program_.main;
      needed = prune(trial, wanted, given);
      for (const auto& [name, weight] : program_.weights) {
        if (needed.contains(name) && !given.contains(name)) wanted.insert({name, weight.updated});
      }
    }
    prune(program_.main, wanted, given);
    std::erase_if(weights_,
                  [&](const auto& weight) { return !needed.contains(weight.first) || given.contains(weight.first); });
    std::vector<std::string> used;
    for (const Argument& input : program_.main.inputs) {
      if (input.name.empty() || !needed.contains(input.name) || weights_.contains(input.name)) continue;
      if (!asked.empty() && !given.contains(input.name)) {
        throw invalid_argument("the outputs also need {}, which is not among the inputs asked for", quote(input.name));
      }
      used.push_back(input.name);
    }
    return asked.empty() ? used : asked;
  }

  void declare_inputs(const std::vector<std::string>& names, const decltype(ImportOptions::shapes)& shapes) {
    for (const std::string& name : names) {
      const auto given = shapes.find(name);
      try {
        if (std::ranges::count(names, name) > 1) throw invalid_argument("it is listed twice");
        inputs_.push_back(declare_port(name, declaration_of(name), given != shapes.end() ? &given->second : nullptr));
      } catch (const Error& error) {
        throw error.within("input " + quote(name));
      }
    }
    for (const auto& [name, sizes] : shapes) {
      if (std::ranges::count(names, name) > 0) continue;
      throw invalid_argument("a shape is given for {}, but the inputs are {}", quote(name), quote_all(names));
    }
  }

  void declare_outputs() {
    if (program_.outputs.empty()) throw invalid("the model has no outputs");
    for (const auto& [name, output] : program_.outputs) {
      try {
        if (std::ranges::count(outputs_, name, &Port::name) > 0) throw invalid_argument("it is listed twice");
        const std::optional<DType> constant = output.literal.number_type();
        outputs_.push_back(constant ? Port{name, *constant, Shape()} : declare_port(name, declaration_of(output.name)));
      } catch (const Error& error) {
        throw error.within("output " + quote(name));
      }
    }
  }

  /// A functional program returns a buffer's new value; any other changes the buffer in place.
  void declare_variables() {
    const Names written = written_inputs(program_.main);
    for (const auto& [name, stored] : weights_) {
      const Weight& weight = program_.weights.at(name);
      if (!weight.lasts || (weight.updated.empty() && !written.contains(name))) continue;
      if (stored.is_complex) throw unsupported("the complex buffer {} cannot be changed", quote(weight.path));
      variables_.push_back(name);
    }
  }

  Program program_;
  std::map<std::string, StoredWeight, std::less<>> weights_;
  Metadata metadata_;
  CustomFactories custom_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::string> variables_;  ///< By the names of the program's inputs.
};

}  // namespace
}  // namespace exported

bool is_exported_program(const ZipArchive& archive) { return exported::find_root(archive).has_value(); }

std::unique_ptr<Model> open_exported_program(const ZipArchive& archive, const ImportOptions& options) {
  const ZipArchive inside = archive.within(exported::find_root(archive).value_or(""));
  return std::make_unique<exported::ExportedModel>(exported::read_contents(inside), options);
}

}  // namespace stretto::torch
