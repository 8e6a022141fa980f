// The decompositions of the fused operators, against values worked out from their definitions.
#include <gmock/gmock.h>

#include <cmath>

#include "ir/builder.h"
#include "ir/text.h"

namespace stretto {
namespace {

void expect_elements(const std::string& expression, const std::vector<double>& expected) {
  const Graph graph = parse_graph("output y = " + expression);
  EXPECT_THAT(constant_value(graph.outputs()[0])->to_vector<double>(),
              testing::Pointwise(testing::NanSensitiveFloatNear(1e-6F), expected))
      << expression;
}

TEST(Decompositions, ProductsAddBeforeTheyActivate) {
  expect_elements(
      "matmul(f32[1, 2] {1, 2}, f32[2, 2] {1, -1, 3, -2}, f32[2] {1, 1}, f32[1, 2] {2, 3}, activation=relu)", {10, 0});
  expect_elements(
      "conv(f32[1, 3, 1] {1, 2, 4}, f32[1, 1, 2] {1, 10}, f32[1] {-30}, window={kernel=[2]}, activation=abs)", {9, 12});
}

TEST(Decompositions, ChainsNumberTheirInputsFirst) {
  expect_elements("chain(f32[2] {1, 2}, 5, steps=[{op=sub, operands=[1, 0]}, {op=mul, operands=[2, 0]}])", {4, 6});
}

TEST(Decompositions, SoftmaxDoesNotOverflow) {
  expect_elements("softmax(f32[3] {1000, 1000, -inf})", {0.5, 0.5, 0});
  expect_elements("softmax(f32[2] {1000, 0}, log=true)", {0, -1000});
}

TEST(Decompositions, Norms) {
  expect_elements("layer_norm(f32[2] {1, 7}, f32[2] {5, 10}, f32[2] {1, 1}, epsilon=16)", {-2, 7});
  expect_elements("layer_norm(f32[2] {1, 7}, epsilon=0, center=false)", {0.2, 1.4});
  expect_elements("group_norm(f32[1, 2, 4] {1, 1, 5, 9, 3, 3, 9, 5}, groups=2, epsilon=0)",
                  {-1, -1, -1, 1, 1, 1, 1, -1});
}

TEST(Decompositions, HalvesAreRoundedOnce) {
  // The squares are past the greatest float16.
  expect_elements("layer_norm(f16[2] {-1000, 1000})", {-1, 1});
}

TEST(Decompositions, AttentionScalesAndThenMasks) {
  const double weight = 1 / (1 + std::exp(-2.0));
  expect_elements(
      "attention(f32[1, 1, 1, 1] {2}, f32[1, 2, 1, 1] {0, 3}, f32[1, 2, 1, 1] {0, 1}, f32[2] {0, -1}, scale=0.5)",
      {weight});
  const std::string masked = "attention(f32[1, 1, 1, 1] {1}, f32[1, 1, 1, 1] {1}, f32[1, 1, 1, 1] {1}, -inf";
  expect_elements(masked + ")", {NAN});
  expect_elements(masked + ", zero_masked_rows=true)", {0});
}

TEST(Decompositions, NeighbouringHeadsShareKeys) {
  expect_elements("attention(f32[1, 1, 4, 1] {0}, f32[1, 2, 2, 1] {0}, f32[1, 2, 2, 1] {1, 3, 5, 7})", {3, 3, 5, 5});
  expect_elements(
      "attention(f32[1, 1, 4, 1] {0}, f32[1, 2, 2, 1] {0}, f32[1, 2, 2, 1] {1, 3, 5, 7}, kv_heads_first=true)",
      {2, 2, 6, 6});
}

TEST(Decompositions, EmbeddingBag) {
  expect_elements("embedding_bag(f32[3, 2] {1, 2, 3, 4, 5, 8}, i64[1, 2] {0, -1}, fn=mean)", {3, 5});
}

}  // namespace
}  // namespace stretto
