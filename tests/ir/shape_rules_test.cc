// The shape rules and the verifier: what they let pass, and how their errors read.
#include "errors.h"
#include "ir/text.h"
#include "ir/verifier.h"

namespace stretto {
namespace {

constexpr std::string_view kInputs = "input x: f32[N, H, 3], m: f32[2, 3], i: i64[N], w: f32[8, 3, 3] output y = ";

std::string result_of(const std::string& expression) {
  return describe(parse_graph(std::string(kInputs) + expression).outputs()[0]->type());
}

testing::AssertionResult is_refused(const std::string& expression, std::string_view words) {
  return fails_with(words, [&] { result_of(expression); });
}

TEST(ShapeRules, GiveFormulasForFreeSizes) {
  EXPECT_EQ(result_of("conv(x, w, window={kernel=[3], strides=[2], pad_before=[1], pad_after=[1]})"),
            "float32 [N, floor_div(H + 1, 2), 8]");
  EXPECT_EQ(result_of("conv_transpose(x, f32[3, 5, 2] {0}, window={kernel=[2], strides=[2]})"), "float32 [N, 2*H, 5]");
  EXPECT_EQ(result_of("concat(x, x, axis=1)"), "float32 [N, 2*H, 3]");
  EXPECT_EQ(result_of("matmul(x, m, transpose_b=true)"), "float32 [N, H, 2]");
  EXPECT_EQ(result_of("gather(m, i, axis=1)"), "float32 [2, N]");
  EXPECT_EQ(result_of("less(x, m)"), "bool [N, 2, 3]");
}

TEST(ShapeRules, NameWhatIsWrong) {
  EXPECT_TRUE(is_refused("add(x, f32[2] {0})", "the shapes [N, H, 3] and [2] do not broadcast"));
  EXPECT_TRUE(is_refused("add(x, i)", "the operands differ in type: float32 and int64"));
  EXPECT_TRUE(is_refused("add(x)", "input 1 is missing"));
  EXPECT_TRUE(is_refused("exp(x, x)", "expected at most 1 input, got 2"));
  EXPECT_TRUE(is_refused("exp(i)", "exp is not defined for int64"));
  EXPECT_TRUE(is_refused("matmul(x, m)", "the inner sizes are 3 and 2"));
  EXPECT_TRUE(is_refused("matmul(x, m, f32[3] {0}, transpose_b=true)", "the bias must be float32 [2], not"));
  EXPECT_TRUE(is_refused("conv(x, f32[8, 4, 3] {0}, window={kernel=[3]})", "the input has 3 channels"));
  EXPECT_TRUE(is_refused("pool(w, window={kernel=[4]})", "too small for the kernel [4]"));
  EXPECT_TRUE(is_refused("reshape(m, shape=[1, 3])", "exported for a fixed batch"));
  EXPECT_TRUE(is_refused("transpose(m, order=[0, 0])", "not an order of the axes"));
  EXPECT_TRUE(is_refused("slice(m, starts=[0, 1], sizes=[2, 2], steps=[1, 2])", "index 3 is out of range for axis 1"));
  EXPECT_TRUE(is_refused("concat(m, f32[2, 2] {0})", "cannot join [2, 3] and [2, 2] along axis 0"));
  EXPECT_TRUE(is_refused("pad(m, before=[-3, 0], after=[0, 0])", "would have the shape [-1, 3]"));
  EXPECT_TRUE(is_refused("gather(m, x)", "the indices must be int32 or int64"));
  EXPECT_TRUE(is_refused("softmax(m, axis=2)", "axis 2 is out of range"));
  EXPECT_TRUE(is_refused("group_norm(x, groups=2)", "3 channels do not divide into 2 groups"));
}

TEST(ShapeRules, RefuseWhatOnlyADamagedFileHas) {
  EXPECT_TRUE(is_refused("chain(m, f64[] {0}, steps=[{op=exp, operands=[0]}])", "each input must be float32"));
  EXPECT_TRUE(is_refused("quantized(u8[2, 2] {1}, i8[2, 2] {1}, op=matmul(activation=sign), operands=2, to=i32)",
                         "only a bare product can be exact"));
  EXPECT_TRUE(fails_with(R"(input "i" has a negative size)", [] { parse_graph("input i: i64[-9]"); }));
  EXPECT_TRUE(fails_with("do not suit the data", [] {
    parse_graph("input x: f32[2], i: i64[2, 9223372036854775807] output y = gather_nd(x, i, batch_rank=1)");
  }));
}

TEST(ShapeRules, StopRanksFromDoubling) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::kI64, {1, 1}});
  EXPECT_TRUE(fails_with("a tensor has 1025 axes", [&] {
    for (int i = 0; i < 12; ++i) x = graph.add_node(op::Gather{}, {x, x}).output();
  }));
}

testing::AssertionResult is_unsound(const Graph& graph, std::string_view words) {
  return fails_with(words, [&] { verify(graph); });
}

TEST(Verifier, FindsValuesOutOfOrder) {
  Graph graph = parse_graph("input x: f32[2] output y = exp(neg(x))");
  graph.nodes().reverse();
  EXPECT_TRUE(is_unsound(graph, "exp: an operand is used before it is defined"));
}

TEST(Verifier, FindsUsersOutsideTheGraph) {
  const Graph graph = parse_graph("input x: f32[2] output x");
  Graph other;
  other.add_node(op::Unary{}, graph.inputs());
  EXPECT_TRUE(is_unsound(graph, "lists the wrong users"));
}

TEST(Verifier, FindsStaleTypes) {
  Graph graph = parse_graph("input x: f32[2], z: f32[3] output y = exp(x)");
  graph.replace_uses(graph.inputs()[0], graph.inputs()[1]);
  EXPECT_TRUE(is_unsound(graph, "a result is float32 [2], but should be float32 [3]"));
}

TEST(Verifier, FindsSymbolsThatAreNotDefinedOnce) {
  EXPECT_TRUE(is_unsound(parse_graph("input x: f32[2*N]"), R"("N" is used before it is defined)"));
  EXPECT_TRUE(is_unsound(parse_graph("input n: i64[1] y = iota(count=K) read_sizes(n, symbols=[K])"), "before it is"));
  EXPECT_TRUE(is_unsound(parse_graph("input n: i64[1], x: f32[K] read_sizes(n, symbols=[K])"), "defined twice"));
  EXPECT_TRUE(is_unsound(parse_graph("input c: bool[] if(c, then_branch={y = iota(count=K)}, else_branch={})"),
                         "if: iota: the size"));
  EXPECT_TRUE(is_unsound(parse_graph("output y = fail(results={types=[f32[2*K]], symbols=[K]})"),
                         R"(no result has the size "K")"));
}

}  // namespace
}  // namespace stretto
