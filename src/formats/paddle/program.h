// A Paddle program of either generation, in one form: operations that read and assign named variables.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/ints.h"

namespace stretto::paddle {

using Names = std::vector<std::string>;
using NameSet = std::set<std::string, std::less<>>;

/// The protobuf of Paddle 1 and 2, or the JSON of Paddle 3, whose IR is called PIR.
enum class Generation { kLegacy, kPir };

/// One value is a list of one. Bools are integers.
struct Attribute {
  Ints integers;
  std::vector<double> reals;
  Names texts;
};

/// An operand or a result. Legacy files name each slot; PIR's get their names from the table of operators.
struct Slot {
  std::string name;
  Names variables;  ///< A result that nothing reads has an empty name.
};

struct Block;
struct Operator;

struct Operation {
  std::string kind;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// The branches of an "if", or the body of a "while".
  std::vector<Block> blocks;
  /// The variables that the blocks assign, and that a later operation or iteration reads.
  Names assigned;
  /// Null for an operator that the table lacks.
  const Operator* definition = nullptr;
};

struct Block {
  Names arguments;
  std::vector<Operation> operations;
  Names results;
};

/// What the file says of a variable.
struct Declaration {
  std::optional<DType> dtype;  ///< None for what is no tensor, or is of a type that Stretto lacks.
  std::optional<Ints> shape;   ///< A negative size is free.
  bool has_lod = false;
  bool is_array = false;
};

struct Program {
  Generation generation = Generation::kLegacy;
  std::string version;
  /// Its arguments and results are the model's inputs and outputs.
  Block main;
  Names output_names;
  std::map<std::string, Declaration, std::less<>> variables;
  /// Sorted, as a combined file holds them.
  Names parameters;

  /// Says nothing of a variable that the file does not declare.
  const Declaration& declaration(std::string_view name) const;
};

/// The element type that a legacy file's code, or a PIR file's name, stands for.
std::optional<DType> find_dtype(int64_t code);
std::optional<DType> find_dtype(std::string_view name);

/// The variables of the slot of this name; none where there is no such slot.
const Names& variables_in(const std::vector<Slot>& slots, std::string_view name);

/// The variables that the operations of the blocks assign, at any depth.
NameSet assigned_in(std::span<const Block> blocks);

/// Calls `visit` with each operation, and then with those in its blocks. `AnyBlock` is Block, const or not.
template <typename AnyBlock, typename Visit>
void for_each_operation(AnyBlock& block, const Visit& visit) {
  for (auto& operation : block.operations) {
    visit(operation);
    for (auto& inner : operation.blocks) for_each_operation(inner, visit);
  }
}

}  // namespace stretto::paddle
