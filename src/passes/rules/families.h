// The rules, by family. Each family is one file in this folder, and lists its rules in the order to try them.
#pragma once

#include "passes/rule.h"

namespace stretto::passes {

/// Removes nodes that neither an output nor a size in use depends on.
Rule remove_dead_nodes();
/// Computes once what the graph computes twice.
Rule merge_duplicates();

/// Computes what follows from constants alone.
Rules constant_rules();
/// Removes and merges arithmetic.
Rules algebra_rules();
/// Removes and merges copies.
Rules movement_rules();

/// Recognises spelled-out activation functions.
Rules activation_rules();
/// Recognises spelled-out norms, softmax and embedding bags.
Rules reduction_rules();
/// Brings norms that are written with moments into the form that those rules know, or fuses them.
Rules moment_rules();
/// Recognises a loop that runs a recurrent cell. Its body has been through the rules above.
Rule fuse_recurrent_loop();
/// Lets recurrent layers keep their last step, and run backwards or in both directions.
Rules direction_rules();
/// Brings the scores and weights of attention into the form that the next rule knows.
Rules score_rules();
/// Recognises attention.
Rule fuse_attention();
/// Lets attention read keys and values as the graph has them. These come before transposes are moved.
Rules key_value_rules();

/// Computes in float32 what the graph computes in 16 bits.
Rule widen_halves();

/// Shortens runs of reshapes and transposes.
Rule merge_rearrangements();
/// Moves transposes to where they cancel, or cost least.
Rules layout_rules();
/// These let a node read its operands as they lie, where a transpose is left in front of it.
Rule transpose_in_matmul();
Rule transpose_in_attention();

/// Simplifies convolutions and pools.
Rules window_rules();
/// Replaces slices of a matrix product by smaller products.
Rule split_projection();
/// Folds what comes after a convolution, matrix product or norm into it.
Rules epilogue_rules();
/// Brings quantised models into one form: float operators between Dequantize and Quantize nodes, close around them.
Rules dequantize_rules();
/// Moves bytes in the place of floats, which brings those nodes up to the operators.
Rules byte_movement_rules();
/// Lets those operators read and write the integers themselves.
Rules quantized_rules();
/// Joins a detector's priors, decoding and suppression.
Rules detection_rules();
/// Joins runs of elementwise nodes.
Rule fuse_chains();

}  // namespace stretto::passes
