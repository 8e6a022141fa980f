// Checks what the passes make of a graph. Each check also verifies the result, and runs it beside the original on
// random inputs, with the free sizes set to several values that include 0 and 1.
#pragma once

#include <gtest/gtest.h>

#include <string>

namespace stretto {

/// With the same `inputs`, optimising `before` must use the rule and give `after`. The order of the statements, and the
/// elements of constants other than scalars, are not compared. Chains are only made when theirs is the rule.
testing::AssertionResult rewrites(const std::string& rule, const std::string& inputs, const std::string& before,
                                  const std::string& after, double tolerance = 1e-5);

/// Optimising the graph must not use the rule.
testing::AssertionResult spares(const std::string& rule, const std::string& inputs, const std::string& graph);

/// Optimising the graph must keep its meaning.
testing::AssertionResult keeps_meaning(const std::string& text);

}  // namespace stretto
