// Which values the quantising pass stores as integers, and what it calls them.
#include "passes/quantization/selection.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "ir/text.h"
#include "passes/quantization/names.h"

namespace stretto::quantization {
namespace {

/// `name = a convolution of x`, from 4 channels to 4.
std::string conv(const std::string& name, const std::string& x) {
  return fmt::format(R"( {0} = conv({1}, f32[4, 4, 1] random, window={{kernel=[1]}}) @ "{0}" "Conv" )", name, x);
}

std::string depthwise(const std::string& name, const std::string& x) {
  return fmt::format(R"( {0} = conv({1}, f32[4, 1, 1] random, window={{kernel=[1]}}, groups=4) @ "{0}" "Conv" )", name,
                     x);
}

/// Each coded value in order, as its label and the top of its range. In the recipe, that is 1 for "x", 2 for "a", and
/// so on up to "e".
std::string coded(const std::string& text, const LayerSet& keep_f32 = {}) {
  Graph graph = parse_graph("input x: f32[N, 6, 4]\n" + text);
  label_results(graph);
  const auto recipe = std::make_shared<Recipe>();
  float high = 0;
  for (const char* label : {"x", "a", "b", "c", "d", "e"}) recipe->ranges[label] = {0, ++high};
  const Selection selection = select_nodes(graph, {recipe}, keep_f32);

  Values values = graph.inputs();
  for (const Node& node : graph.nodes()) values.push_back(node.output());
  std::string listed;
  for (const Value* x : values) {
    if (selection.coded.contains(x)) listed += fmt::format("{}:{} ", x->label(), selection.coded.at(x).high);
  }
  return listed;
}

TEST(Selection, KeepsIntegersFromOneLayerToTheNext) {
  const std::string between = conv("a", "x") + R"(b = add(a, tanh(a) @ "c" "Tanh") @ "b" "Add")";
  EXPECT_EQ(coded(between + conv("d", "b") + "output d"), "x:1 a:2 c:4 b:3 ");
  EXPECT_EQ(coded(between + "output b"), "x:1 ");
  EXPECT_EQ(coded(between + conv("d", "b") + "output d", {{"Tanh"}}), "x:1 b:3 ");
  EXPECT_EQ(coded(between + conv("d", "b") + "output d", {{"a"}}), "b:3 ");
}

TEST(Selection, LeavesWhatMagnifiesErrorsAndWhatIsBroadcast) {
  EXPECT_EQ(coded(conv("a", "x") + R"(b = exp(a) @ "b" "Exp")" + conv("c", "b") + "output c"), "x:1 b:3 ");
  EXPECT_EQ(coded(conv("a", "x") + R"(b = reduce(a, fn=max, axes=[1]) @ "b" "Max"  c = mul(a, b) @ "c" "Mul")" +
                  conv("d", "c") + "output d"),
            "x:1 a:2 c:4 ");
}

TEST(Selection, LeavesALoneDepthwiseConvolutionInFloat) {
  EXPECT_EQ(coded(depthwise("a", "x") + "output a"), "");
  EXPECT_EQ(coded(depthwise("a", "x") + conv("b", "a") + "output b"), "x:1 a:2 ");
  EXPECT_EQ(coded(conv("a", "x") + depthwise("b", "a") + "output b"), "x:1 a:2 ");
}

TEST(Selection, RoundsNothingTwiceThatIsOnlyMoved) {
  EXPECT_EQ(coded(conv("a", "x") + R"(b = pool(a, window={kernel=[2]}) @ "b" "MaxPool")" + conv("c", "b") + "output c"),
            "x:1 a:2 b:2 ");
  EXPECT_EQ(coded(conv("a", "x") + conv("b", "a") + R"(c = concat(a, b, axis=1) @ "c" "Concat")" + conv("d", "c") +
                  "output d"),
            "x:1 a:2 b:4 c:4 ");
}

TEST(Labels, NameTheResultsOfTheModelsNodes) {
  Graph graph = parse_graph(R"(input x: f32[2, 3]
                               a = neg(x) @ "block" "Swish"  b = exp(a) @ "block" "Swish"
                               c = transpose(b, order=[1, 0]) @ "block" "Swish"
                               d = abs(c) @ "block" "Abs"  e = tanh(d) @ "" "Tanh"  output e)");
  label_results(graph);
  label_the_rest(graph);
  std::string labels = graph.inputs()[0]->label();
  for (const Node& node : graph.nodes()) labels += "," + node.output()->label();
  EXPECT_EQ(labels, "x,block/neg,block,,block#2,Tanh");
}

}  // namespace
}  // namespace stretto::quantization
