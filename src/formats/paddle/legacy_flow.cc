#include "formats/paddle/legacy_flow.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace stretto::paddle {
namespace {

using Operations = std::vector<Operation>;

Operation assignment(const std::string& from, const Names& to) { return {"assign", {{"X", {from}}}, {{"Out", to}}}; }

const Names& condition_of(const Operation& branch) { return variables_in(branch.inputs, "Cond"); }

bool applies(const Operation& operation, std::string_view kind, const Names& operand) {
  return operation.kind == kind && variables_in(operation.inputs, "X") == operand;
}

/// paddle.static.nn.cond writes a block for the condition, its negation, and a block for that.
bool starts_pair(std::span<const Operation> next) {
  if (next.size() < 3 || next[0].kind != "if" || next[2].kind != "if") return false;
  const Names& condition = condition_of(next[0]);
  return condition.size() == 1 && applies(next[1], "logical_not", condition) && condition_of(next[2]) != condition &&
         variables_in(next[1].outputs, "Out") == condition_of(next[2]) &&
         !assigned_in(next[0].blocks).contains(condition[0]) && !assigned_in(next[2].blocks).contains(condition[0]);
}

NameSet mentioned_in(const Operation& branch) {
  NameSet names = assigned_in(branch.blocks);
  names.insert(condition_of(branch)[0]);
  for (const Block& block : branch.blocks) {
    for_each_operation(block, [&](const Operation& operation) {
      for (const Slot& slot : operation.inputs) names.insert(slot.variables.begin(), slot.variables.end());
    });
  }
  return names;
}

/// After a pair comes a select_input for each result, with a mask and some constants among them. This moves the
/// selections into the branches, and the rest to `before`. Returns how many operations it has taken.
size_t absorb_selections(Operation& branch, std::span<Operation> next, Operations& before) {
  NameSet mentioned = mentioned_in(branch);
  Names mask;
  size_t taken = 0;
  for (Operation& operation : next) {
    const Names& choices = variables_in(operation.inputs, "X");
    const Names& result = variables_in(operation.outputs, "Out");
    if (result.size() != 1) break;
    const bool is_mask = applies(operation, "cast", condition_of(branch));
    const bool is_constant = std::ranges::all_of(operation.inputs, &Names::empty, &Slot::variables);
    if (operation.kind == "select_input" && choices.size() == 2 && variables_in(operation.inputs, "Mask") == mask) {
      branch.blocks[0].operations.push_back(assignment(choices[1], result));
      branch.blocks[1].operations.push_back(assignment(choices[0], result));
      mentioned.insert({choices[0], choices[1], result[0]});
    } else if ((is_mask || is_constant) && !mentioned.contains(result[0])) {
      if (is_mask) mask = result;
      before.push_back(std::move(operation));
    } else {
      break;
    }
    ++taken;
  }
  return taken;
}

Operations join_pairs(Operations operations) {
  Operations joined;
  for (std::span<Operation> next(operations); !next.empty();) {
    size_t taken = 1;
    if (starts_pair(next)) {
      next[0].blocks[1] = std::move(next[2].blocks[0]);
      joined.push_back(std::move(next[1]));
      taken = 3 + absorb_selections(next[0], next.subspan(3), joined);
    }
    joined.push_back(std::move(next[0]));
    next = next.subspan(taken);
  }
  return joined;
}

class Nester {
 public:
  explicit Nester(std::vector<Block> blocks) : blocks_(std::move(blocks)), is_taken_(blocks_.size()) {}

  Block take(int64_t index, int depth) {
    check_nesting(depth, "the program's blocks");
    if (index < 0 || index >= std::ssize(blocks_) || is_taken_[index]) {
      throw invalid("the file is damaged: block {} is missing, or is run from two places", index);
    }
    is_taken_[index] = true;
    Block block = std::move(blocks_[index]);
    for (Operation& operation : block.operations) rewrite(operation, depth);
    block.operations = join_pairs(std::move(block.operations));
    return block;
  }

 private:
  /// The file lists what a block reads and assigns, but not reliably. That is worked out later.
  void rewrite(Operation& operation, int depth) {
    const auto take_body = [&] {
      const Ints& index = operation.attributes["sub_block"].integers;
      return take(index.empty() ? -1 : index[0], depth + 1);
    };
    if (operation.kind == "if") throw invalid("the file is damaged: Paddle has no operator \"if\" in this format");
    if (operation.kind == "write_to_array") {
      operation.inputs.push_back({"Array", variables_in(operation.outputs, "Out")});
    } else if (operation.kind == "while") {
      const Names condition = variables_in(operation.inputs, "Condition");
      operation = {.kind = "while", .inputs = {{"Cond", condition}}, .blocks = one(take_body())};
      operation.blocks[0].results = condition;
    } else if (operation.kind.starts_with("conditional_block") &&
               operation.attributes["is_scalar_condition"].integers == Ints{1}) {
      operation = {.kind = "if", .inputs = {{"Cond", condition_of(operation)}}, .blocks = one(take_body())};
      operation.blocks.emplace_back();
    }
  }

  static std::vector<Block> one(Block block) {
    std::vector<Block> blocks;
    blocks.push_back(std::move(block));
    return blocks;
  }

  std::vector<Block> blocks_;
  std::vector<bool> is_taken_;
};

}  // namespace

Block nest_blocks(std::vector<Block> blocks) { return Nester(std::move(blocks)).take(0, 0); }

}  // namespace stretto::paddle
