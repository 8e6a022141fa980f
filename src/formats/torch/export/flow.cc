#include "formats/torch/export/flow.h"

#include <algorithm>

#include "formats/torch/aten/dispatch.h"
#include "formats/torch/export/interpreter.h"

namespace stretto::torch::exported {
namespace {

using List = std::vector<std::string>;

List input_names(const Statement& statement) {
  List names;
  for (const auto& [keyword, argument] : statement.inputs) collect_names(argument, names);
  return names;
}

List output_names(const Statement& statement) {
  List names;
  for (const Argument& output : statement.outputs) collect_names(output, names);
  return names;
}

/// Which values may share a storage, and which storages each statement may write to.
class Aliases {
 public:
  explicit Aliases(const Function& function) {
    for (const Statement& statement : function.statements) {
      const List inputs = input_names(statement);
      Names& written = writes_.emplace_back();
      for (const std::string& name : written_operands(statement, inputs)) written.insert(origin(name));
      if (inputs.empty() || !may_share_storage(statement.target)) continue;
      for (const std::string& name : output_names(statement)) origins_[name] = origin(inputs[0]);
    }
  }

  /// The first value with the same storage.
  std::string origin(const std::string& name) const {
    const auto found = origins_.find(name);
    return found != origins_.end() ? found->second : name;
  }

  const std::vector<Names>& writes() const { return writes_; }

 private:
  static List written_operands(const Statement& statement, const List& inputs) {
    List written;
    if (!inputs.empty() && writes_in_place(statement.target)) written.push_back(inputs[0]);
    for (const auto& [keyword, argument] : statement.inputs) {
      if (keyword == "out") collect_names(argument, written);
      if (!argument.function) continue;
      // A function takes the last of the operands.
      const Names inner = written_inputs(*argument.function);
      const std::vector<Argument>& parameters = argument.function->inputs;
      for (size_t back = 1; back <= std::min(parameters.size(), inputs.size()); ++back) {
        if (inner.contains(parameters[parameters.size() - back].name)) written.push_back(inputs[inputs.size() - back]);
      }
    }
    return written;
  }

  std::map<std::string, std::string> origins_;
  std::vector<Names> writes_;
};

}  // namespace

Names written_inputs(const Function& function) {
  const Aliases aliases(function);
  Names all;
  for (const Names& written : aliases.writes()) all.insert(written.begin(), written.end());
  Names inputs;
  for (const Argument& input : function.inputs) {
    if (all.contains(input.name)) inputs.insert(input.name);
  }
  return inputs;
}

Names prune(Function& function, const Names& wanted, const Names& given) {
  const Aliases aliases(function);
  Names needed;
  Names storages;
  const auto need = [&](const std::string& name) {
    needed.insert(name);
    if (!given.contains(name)) storages.insert(aliases.origin(name));
  };
  std::ranges::for_each(wanted, need);
  std::vector<Statement> kept;
  for (size_t i = function.statements.size(); i-- > 0;) {
    Statement& statement = function.statements[i];
    bool is_needed =
        std::ranges::any_of(aliases.writes()[i], [&](const std::string& name) { return storages.contains(name); });
    for (const std::string& name : output_names(statement))
      is_needed |= !given.contains(name) && needed.erase(name) > 0;
    if (!is_needed) continue;
    std::ranges::for_each(input_names(statement), need);
    kept.push_back(std::move(statement));
  }
  std::ranges::reverse(kept);
  function.statements = std::move(kept);
  return needed;
}

void collect_operators(const Function& function, std::set<std::string>& operators) {
  for (const Statement& statement : function.statements) {
    if (!is_built_in(statement.target)) operators.insert(statement.target);
    for (const auto& [keyword, argument] : statement.inputs) {
      if (argument.function) collect_operators(*argument.function, operators);
    }
  }
}

}  // namespace stretto::torch::exported
