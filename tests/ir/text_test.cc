// The graph's text form.
#include "ir/text.h"

#include <algorithm>

#include "errors.h"
#include "ir/verifier.h"

namespace stretto {
namespace {

/// For a text in the printer's own spelling, after a leading newline.
void expect_round_trip(std::string_view text) {
  const Graph graph = parse_graph(text);
  verify(graph);
  EXPECT_EQ('\n' + to_text(graph), text);
}

testing::AssertionResult is_refused(std::string_view text, std::string_view words) {
  return fails_with(words, [&] { parse_graph(text); });
}

TEST(Text, KeepsAttributesAbsentInputsAndOrigins) {
  expect_round_trip(R"t(
input x: f32[N, H, 3]
input "input": f32[4, 3, 3]
input "a \"b\"\x0a": f32[N, floor_div(H + 1, 2), 4]
%0: f32[N, floor_div(H + 1, 2), 4] = conv(x, "input", _, "a \"b\"\x0a", window={kernel=[3], strides=[2], )t"
                    R"t(dilations=[1], pad_before=[1], pad_after=[1]}, activation=elu(a=0.1)) @ "layer.0" "Conv"
%1: f32[N, 2, 3], %2: i64[N, 2, 3] = top_k(x, k=2, axis=1, largest=false)
%3: f32[N, H, 3] = chain(x, steps=[{op=relu, operands=[0]}, {op=mul, operands=[0, 1]}])
%4: f16[N, H, 3] = cast(%3, to=f16)
output y = %0
output "y.1" = %2
output z = %4
)t");
}

TEST(Text, KeepsEveryDigit) {
  expect_round_trip(R"(
%0 = f32[7] {0.1, -0, inf, -inf, nan, 1e-45, 3.4028235e+38}
%1 = f64[] {0.30000000000000004}
%2 = i64[2] {-9223372036854775808, 9223372036854775807}
%3 = u64[1] {18446744073709551615}
%4 = f16[2] {0.099975586, 65504}
%5 = bool[2] {1, 0}
%6 = i8[0] {}
%7: i64[1] = sizes(values=[-9223372036854775808], shape=[1])
)");
}

TEST(Text, KeepsSubgraphsAndSymbols) {
  expect_round_trip(R"(
input c: bool[]
input n: i64[1]
input x: f32[N]
read_sizes(n, symbols=[".0"])
%0: f32[".1"] = if(c, x, x, then_branch={
  input "": f32[N]
  input %0 "": f32[N]
  %1: f32[2*N] = concat("", %0)
  output y = %1
}, else_branch={
  input a: f32[N]
  input b: f32[N]
  %0: f32[max(int(".0"), 0)] = slice(a, starts=[0], sizes=[max(int(".0"), 0)], steps=[1])
  output y = %0
}, results={types=[f32[".1"]], symbols=[".1"]})
output y = %0
)");
}

TEST(Text, ReadsShorthands) {
  const Graph graph = parse_graph(R"(
    input x: i32[2], c: bool[]  # Numbers take their neighbour's type.
    y = select(c, 7, add(x, i32[2] {3}))
    output y, c)");
  EXPECT_EQ('\n' + to_text(graph), R"(
input x: i32[2]
input c: bool[]
%0 = i32[2] {3, 3}
%1: i32[2] = add(x, %0)
%2 = i32[] {7}
%3: i32[2] = select(c, %2, %1)
output y = %3
output c = c
)");
}

TEST(Text, DrawsRandomTensorsFromTheirSeeds) {
  const Graph graph =
      parse_graph("output a = f32[99] random, b = f32[99] random, c = f32[99] random(1), d = i8[99] random(1, 3, 5)");
  const auto tensor = [&](size_t i) { return *graph.outputs()[i]->constant(); };
  EXPECT_FALSE(tensor(0) == tensor(1));
  EXPECT_TRUE(tensor(0) == tensor(2));
  EXPECT_EQ(std::ranges::min(tensor(3).to_vector<int64_t>()), 3);
  EXPECT_EQ(std::ranges::max(tensor(3).to_vector<int64_t>()), 4);
}

TEST(Text, LeavesOutLargeConstants) {
  const Graph graph = parse_graph("output w = f32[65] random");
  EXPECT_EQ(to_text(graph), "%0 = f32[65] ...\noutput w = %0\n");
  EXPECT_TRUE(is_refused(to_text(graph), "left out"));
  EXPECT_TRUE(*parse_graph(to_text(graph, 65)).outputs()[0]->constant() == *graph.outputs()[0]->constant());
}

TEST(Text, ErrorsGiveTheLineAndTheCause) {
  EXPECT_TRUE(is_refused("input x: f32[2]\ny = frob(x)", R"(line 2: there is no operator "frob")"));
  EXPECT_TRUE(is_refused("input x: f32[2]\n\ny = neg(z)\noutput y", R"(line 3: "z" is not defined)"));
  EXPECT_TRUE(is_refused("input x: f32[2]\ny: f32[3] = neg(x)\noutput y", R"(line 2: "y" is float32 [2], not)"));
  EXPECT_TRUE(is_refused("input x: f32[2]\nx = neg(x)", "defined twice"));
  EXPECT_TRUE(is_refused("input x: f32[2]\ny = concat(x,\naxes=0)", "line 3: expected one of the attributes (axis)"));
  EXPECT_TRUE(is_refused("y = add(f32[2] {1}, f32[3] {1})", "line 1: the shapes [2] and [3] do not broadcast"));
  EXPECT_TRUE(is_refused("y = f32[3] {1, 2}", "cannot hold 2 values"));
  EXPECT_TRUE(is_refused("input \"x", "a whole string"));
  EXPECT_TRUE(is_refused("y = neg(", "the text ends"));
}

TEST(Text, RefusesEndlessNesting) {
  std::string text = "y = ";
  for (int i = 0; i < 100000; ++i) text += "neg(";
  EXPECT_TRUE(is_refused(text, "nested"));
}

}  // namespace
}  // namespace stretto
