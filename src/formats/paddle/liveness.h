// Works out which assignments are read.
#pragma once

#include "formats/paddle/program.h"

namespace stretto::paddle {

/// Leaves only the operations that the block's results need, with no names on results that nothing reads, and fills in
/// `Operation::assigned`. Returns the variables whose values from before the block may be read.
NameSet prune(Block& block);

}  // namespace stretto::paddle
