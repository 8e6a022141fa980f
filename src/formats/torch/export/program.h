// An exported program as its JSON describes it, in one form for every version of the schema.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/torch/aten/item.h"
#include "formats/torch/storage.h"
#include "ir/graph.h"

namespace stretto::torch::exported {

struct Function;

/// Exactly one of the members is in use; by default, `literal` as None.
struct Argument {
  Item literal;
  std::string name;  ///< Of a tensor or a number that the program computes.
  std::optional<std::vector<Argument>> list;
  std::shared_ptr<const Function> function;
};

/// Appends the names in the argument, and in its lists.
void collect_names(const Argument& argument, std::vector<std::string>& names);

struct Statement {
  std::string target;  ///< "aten::add.Tensor", "higher_order::cond".
  /// Those that are given by position have no keyword, and come first.
  std::vector<std::pair<std::string, Argument>> inputs;
  std::vector<Argument> outputs;
  Origin origin;
};

/// What the exporter noted about a value. A number has no sizes.
struct Declaration {
  int64_t dtype = 0;               ///< By its number in c10::ScalarType.
  std::vector<std::string> sizes;  ///< As formulas.
  bool is_number = false;
};

struct Function {
  std::vector<Argument> inputs;
  std::vector<Statement> statements;
  std::vector<Argument> outputs;
  std::map<std::string, Declaration, std::less<>> declarations;
};

/// A parameter, buffer or constant, which the main function takes as an input.
struct Weight {
  std::string path;     ///< "layer1.0.conv1.weight"
  bool lasts = true;    ///< A change to it lasts until the next run.
  std::string updated;  ///< The output that is its new value, if there is one.
};

struct Range {
  std::string formula;
  int64_t least;
  int64_t greatest;
};

struct Program {
  Function main;
  std::map<std::string, Weight, std::less<>> weights;  ///< By the names of the inputs.
  /// The user's, flattened, and named for their places in the nest. Nones are left out.
  std::vector<std::pair<std::string, Argument>> outputs;
  std::vector<Range> ranges;
  std::vector<std::string> guards;  ///< Conditions on the inputs, in Python.
  std::string torch_version;        ///< Empty in older files.
};

Program parse_program(std::string_view json);

/// An entry in the list of weights of an archive of PyTorch 2.9 or later.
struct Payload {
  std::string file;
  bool is_pickled = false;
  int64_t dtype = 0;    ///< By its number in c10::ScalarType.
  StoredTensor window;  ///< The shape, strides and offset.
};

std::map<std::string, Payload> parse_payloads(std::string_view json);

}  // namespace stretto::torch::exported
