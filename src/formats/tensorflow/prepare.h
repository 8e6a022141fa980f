// Turns a linked graph into one that can be imported operation by operation.
#pragma once

#include "formats/tensorflow/body.h"

namespace stretto::tensorflow {

/// The result has If, Case and While for all its control flow, and only the operations whose values or effects are
/// needed, in an order in which they can run. The same holds for the bodies inside it.
Body prepare(Body body);

// ---- Its steps. Each changes one body in place, and leaves behind operations that nothing needs. ----

/// Makes a While of each outermost frame of Enter, Merge, Switch, NextIteration and Exit.
void restore_loops(Body& body, Budget& budget);
/// Makes an If or Case of what lies between outermost Switches and Merges. The body is sorted, and has no frames.
void restore_branches(Body& body, Budget& budget);
/// Makes a dilated convolution of one between SpaceToBatchND and BatchToSpaceND. The body has no identities.
void restore_dilations(Body& body);
/// Replaces the random mask of a dropout by one that insists on keeping everything. The body has no identities.
void disarm_dropout(Body& body);

}  // namespace stretto::tensorflow
