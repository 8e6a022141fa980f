// The matcher, and the driver around the rules.
#include <filesystem>
#include <fstream>

#include "ir/errors.h"
#include "ir/text.h"
#include "passes/optimize.h"
#include "passes/rule.h"

namespace stretto::passes {
namespace {

/// For each way in which the pattern fits the first output, the names of the inputs that `capture` took.
std::string fits(const Pattern& pattern, const Capture& capture, const std::string& body) {
  const Graph graph = parse_graph("input a: f32[2], b: f32[2], c: f32[2] " + body);
  std::string found;
  match(pattern, graph.outputs()[0], [&](const Match& m) {
    for (const Value* value : m.all(capture)) found += value->name();
    found += ';';
    return false;
  });
  return found;
}

Pattern exp(const Pattern& x) { return unary(op::UnaryFn::kExp, x); }

TEST(Pattern, TriesBothOrdersOfCommutativeOperands) {
  const Capture x;
  const Capture y;
  EXPECT_EQ(fits(x + y, x, "output y = add(a, b)"), "a;b;");
  EXPECT_EQ(fits(x - y, x, "output y = sub(a, b)"), "a;");
  EXPECT_EQ(fits((x + y) - x, x, "output y = sub(add(a, b), b)"), "b;");
  EXPECT_EQ(fits((x + y) - x, x, "output y = sub(add(a, b), c)"), "");
}

TEST(Pattern, AllowsForRoundingOnlyWhereThereIsSome) {
  const Capture x;
  EXPECT_EQ(fits(x * (1.0 / 6), x, "output y = mul(0.16667, a)"), "a;");
  EXPECT_EQ(fits(x * (1.0 / 6), x, "output y = mul(0.1667, a)"), "");
  EXPECT_EQ(fits(x * 2, x, "output y = mul(2.0000002, a)"), "");
}

TEST(Pattern, LeavesValuesThatAreUsedOutsideUnlessShared) {
  const Capture x;
  for (const char* body : {"e = exp(a) output y = exp(e), e", "e = exp(a) output y = exp(e), z = neg(e)"}) {
    EXPECT_EQ(fits(exp(exp(x)), x, body), "");
    EXPECT_EQ(fits(exp(shared(exp(x))), x, body), "a;");
  }
}

TEST(Pattern, MatchesAnyNumberOfBranches) {
  const Capture x;
  const Pattern heads = result_of_each(is<op::Concat>, exp(x));
  EXPECT_EQ(fits(heads, x, "output y = concat(exp(c), exp(a), exp(b))"), "cab;");
  EXPECT_EQ(fits(heads, x, "output y = concat(exp(a), neg(b))"), "");
  EXPECT_EQ(fits(heads, x, "e = exp(a) output y = concat(e, exp(b)), e"), "");
}

TEST(Rule, LeavesNoTraceOfAReplacementThatItDrops) {
  Graph graph = parse_graph("input x: f32[2] output y = exp(x)");
  const std::string before = to_text(graph);
  const Capture x;
  const Rule rule("wrong-type", exp(x), [=](Builder& b, const Match& m) { return b.less(m[x], 0); });
  EXPECT_EQ(rule.apply(graph), 0);
  EXPECT_EQ(to_text(graph), before);
}

TEST(Rule, DoesNotVisitWhatItAdds) {
  Graph graph = parse_graph("input x: f32[2] output y = exp(x)");
  const Capture x;
  EXPECT_EQ(Rule("endless", exp(x), [=](Builder& b, const Match& m) { return b.exp(m[x]); }).apply(graph), 1);
}

constexpr const char* kSilu = "input x: f32[2] output y = mul(mul(x, sigmoid(x)), 1)";

RewriteCounts optimize_silu(const OptimizeOptions& options) {
  Graph graph = parse_graph(kSilu);
  return optimize(graph, options);
}

TEST(Optimize, LeavesOutRulesByName) {
  EXPECT_EQ(optimize_silu({}), (RewriteCounts{{"drop-neutral-operand", 1}, {"fuse-silu", 1}}));
  EXPECT_EQ(optimize_silu({{"fuse-silu"}}), (RewriteCounts{{"drop-neutral-operand", 1}, {"fuse-chains", 1}}));
  EXPECT_EQ(optimize_silu({{"all"}}), RewriteCounts{});
  EXPECT_TRUE(fails_with(R"(there is no rule "fuse-sulu")", [] { optimize_silu({{"fuse-sulu"}}); }));
}

TEST(Optimize, DumpsTheGraphAfterEachRuleThatChangesIt) {
  const std::filesystem::path directory = testing::TempDir() + "stretto-dumps-" + std::to_string(getpid());
  optimize_silu({.dump_directory = directory});
  EXPECT_TRUE(exists(directory / "000-start.txt"));
  std::stringstream last;
  last << std::ifstream(directory / "002-fuse-silu.txt").rdbuf();
  EXPECT_EQ(last.str(), "input x: f32[2]\n%0: f32[2] = silu(x)\noutput y = %0\n");
  EXPECT_TRUE(fails_with("cannot write", [&] { optimize_silu({.dump_directory = directory / "000-start.txt"}); }));
  remove_all(directory);
}

TEST(Optimize, BoundsTheStepsAndInputsOfChainsInADeepGraph) {
  Graph graph;
  Builder b(graph);
  Value* x = graph.add_input("x", {DType::kF32, {2}});
  for (int i = 0; i < 4000; ++i) x = i < 2000 ? b.sigmoid(x) : b.add(x, i);
  graph.add_output("y", x);
  optimize(graph);
  size_t most_steps = 0;
  size_t most_inputs = 0;
  for (const Node& node : graph.nodes()) {
    if (const auto* chain = node.as<op::Chain>()) most_steps = std::max(most_steps, chain->steps.size());
    most_inputs = std::max(most_inputs, node.inputs().size());
  }
  EXPECT_EQ(most_steps, 16);
  EXPECT_EQ(most_inputs, 8);
}

}  // namespace
}  // namespace stretto::passes
