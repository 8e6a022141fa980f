#include "formats/paddle/liveness.h"

#include <algorithm>

namespace stretto::paddle {
namespace {

// Each function goes backwards: it takes the variables that are read later, and leaves those that are read from here
// on.

enum class Mode { kKeepAll, kPrune };

void sweep(Block& block, NameSet& live, Mode mode);

/// Returns whether anything reads what the blocks assign.
bool sweep_blocks(Operation& operation, NameSet& live, bool has_live_result, Mode mode) {
  const NameSet assigned = mode == Mode::kPrune ? assigned_in(operation.blocks) : NameSet();
  const auto is_live = [&](const std::string& name) { return live.contains(name); };
  if (mode == Mode::kPrune && !has_live_result && std::ranges::none_of(assigned, is_live)) return false;

  const bool is_loop = operation.kind == "while";
  if (is_loop) {
    // The next iteration reads too, and the body may never run.
    NameSet read_first;
    sweep(operation.blocks[0], read_first, Mode::kKeepAll);
    live.merge(read_first);
    if (mode == Mode::kKeepAll) return true;
  }
  std::ranges::copy_if(assigned, std::back_inserter(operation.assigned), is_live);
  NameSet before = is_loop ? live : NameSet();
  for (Block& block : operation.blocks) {
    NameSet own = live;
    sweep(block, own, mode);
    before.merge(own);
  }
  live = std::move(before);
  return true;
}

/// Returns whether the operation is needed.
bool sweep_operation(Operation& operation, NameSet& live, Mode mode) {
  bool is_needed = mode == Mode::kKeepAll;
  for (Slot& slot : operation.outputs) {
    for (std::string& name : slot.variables) {
      const bool is_read = live.erase(name) > 0 && !name.empty();
      is_needed = is_needed || is_read;
      if (!is_read && mode == Mode::kPrune) name.clear();
    }
  }
  if (!operation.blocks.empty()) is_needed = sweep_blocks(operation, live, is_needed, mode);
  if (!is_needed) return false;
  for (const Slot& slot : operation.inputs) live.insert(slot.variables.begin(), slot.variables.end());
  return true;
}

void sweep_operations(Block& block, NameSet& live, Mode mode) {
  live.insert(block.results.begin(), block.results.end());
  std::vector<Operation> kept;
  for (auto operation = block.operations.rbegin(); operation != block.operations.rend(); ++operation) {
    if (sweep_operation(*operation, live, mode)) kept.push_back(std::move(*operation));
  }
  std::ranges::reverse(kept);
  block.operations = std::move(kept);
}

void sweep(Block& block, NameSet& live, Mode mode) {
  sweep_operations(block, live, mode);
  for (const std::string& name : block.arguments) live.erase(name);
}

}  // namespace

NameSet prune(Block& block) {
  NameSet live;
  sweep_operations(block, live, Mode::kPrune);
  return live;
}

}  // namespace stretto::paddle
