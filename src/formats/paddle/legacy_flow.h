// Gives a legacy program's control flow the form that it has in PIR.
#pragma once

#include "formats/paddle/program.h"

namespace stretto::paddle {

/// The first of a file's blocks, with the others inside the operations that run them. A loop's body has its condition
/// as a result. Conditional blocks become "if" operations, one for each pair where that shows.
Block nest_blocks(std::vector<Block> blocks);

}  // namespace stretto::paddle
