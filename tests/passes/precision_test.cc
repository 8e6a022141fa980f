// Which nodes a lowered precision reaches.
#include "passes/precision.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "ir/verifier.h"

namespace stretto {
namespace {

/// Each computing node, with its type unless that is float32.
std::string narrowed(const std::string& text, DType dtype = DType::kF16, const LayerSet& keep_f32 = {}) {
  Graph graph = parse_graph("input x: f32[N, 4]\n" + text);
  passes::narrow_precision(graph, dtype, keep_f32);
  verify(graph);
  EXPECT_EQ(graph.outputs()[0]->dtype(), DType::kF32);
  std::string nodes;
  for (const Node& node : graph.nodes()) {
    if (node.as<op::Constant>() != nullptr) continue;
    const DType type = node.output()->dtype();
    nodes +=
        (nodes.empty() ? "" : " ") + name(node.op()) + (type == DType::kF32 ? "" : ":" + std::string(short_name(type)));
  }
  return nodes;
}

TEST(Precision, StartsAtAProductAndLastsAsLongAsItCan) {
  EXPECT_EQ(narrowed("p = matmul(neg(x), f32[4, 4] random) output y = softmax(add(tanh(p), layer_norm(p)), axis=1)"),
            "neg cast:f16 matmul:f16 tanh:f16 layer_norm:f16 add:f16 softmax:f16 cast");
  EXPECT_EQ(narrowed("output y = tanh(x)"), "tanh");
  EXPECT_EQ(narrowed("output y = matmul(x, f32[4, 4] random)", DType::kF32), "matmul");
}

TEST(Precision, SparesTheLayersThatAreToBeKept) {
  const std::string text = "output y = softmax(tanh(matmul(x, f32[4, 4] random)), axis=1)";
  EXPECT_EQ(narrowed(text, DType::kF16, {{"softmax"}}), "cast:f16 matmul:f16 tanh:f16 cast softmax");
  EXPECT_EQ(narrowed(text, DType::kF16, {{"matmul"}}), "matmul tanh softmax");
}

TEST(Precision, StopsAtWhatCouldOverflow) {
  const std::string product = "p = matmul(x, f32[4, 4] random) ";
  const std::string start = "cast:f16 matmul:f16 cast ";
  EXPECT_EQ(narrowed(product + "output y = tanh(exp(p))"), start + "exp tanh");
  EXPECT_EQ(narrowed(product + "output y = reduce(mul(p, p), fn=mean, axes=[1])"), start + "mul reduce");
  EXPECT_EQ(narrowed(product + "output y = reduce(p, axes=[1])"), start + "reduce");
  EXPECT_EQ(narrowed(product + "output y = add(p, x)"), start + "add");
}

TEST(Precision, SparesConstantsThatFloat16CannotHold) {
  for (const std::string constant : {"1e6", "1e-7"}) {
    const std::string text = "output y = mul(matmul(x, f32[4, 4] random), " + constant + ")";
    EXPECT_EQ(narrowed(text), "cast:f16 matmul:f16 cast mul");
    EXPECT_EQ(narrowed(text, DType::kBF16), "cast:bf16 matmul:bf16 mul:bf16 cast");
  }
}

TEST(Precision, SparesTinyFloorsAndOuterProducts) {
  EXPECT_EQ(narrowed("output y = log(clamp(matmul(x, f32[4, 4] random), a=1e-10, b=inf))"),
            "cast:f16 matmul:f16 cast clamp log");
  EXPECT_EQ(narrowed("output y = matmul(reshape(x, shape=[4*N, 1]), f32[1, 4] random)"), "reshape matmul");
}

TEST(Precision, PreparesASharedMaskOnce) {
  EXPECT_EQ(narrowed(R"(input q: f32[1, N, 1, 4] input mask: f32[N]
                        a = attention(q, q, q, mask)
                        output y = attention(a, a, a, mask))"),
            "cast:f16 clamp equal:bool select cast:f16 attention:f16 attention:f16 cast");
}

}  // namespace
}  // namespace stretto
