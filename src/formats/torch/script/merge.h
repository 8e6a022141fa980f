// Joins what two paths through the code have made into one state.
#pragma once

#include "formats/torch/script/machine.h"

namespace stretto::torch::script {

/// Gives one value for two that differ and that have no structure in common. One of them may be Uninitialized.
using JoinLeaves = std::function<Item(const Item& a, const Item& b)>;

enum class Sharing {
  kGuard,   ///< A container that stands for either of two cannot share changes with them, so all three are frozen.
  kIgnore,  ///< For an estimate.
};

/// Walks both outcomes in step, always in the same order. Containers that are alike become new ones, which hold the
/// joined elements. The heap is left as it is.
Outcome merge(Machine& m, const Outcome& a, const Outcome& b, const JoinLeaves& join,
              Sharing sharing = Sharing::kGuard);

/// Carries out the edits, and returns the results. Contents that are no container hide those of theirs.
Items commit(Machine& m, const Outcome& outcome);

bool is_uninitialized(const Item& item);

}  // namespace stretto::torch::script
