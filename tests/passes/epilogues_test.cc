// Rules that fold nodes into convolutions, matrix products and norms.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Epilogues, FoldsAChannelsFirstBlockAndKeepsItsOrigin) {
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, 4, W]", R"(
    c = conv(transpose(x, order=[0, 2, 1]), f32[4, 4, 1] random, window={kernel=[1]}) @ "stem" "Conv"
    n = add(mul(transpose(c, order=[0, 2, 1]), f32[4, 1] random), f32[4, 1] random) @ "norm" "BatchNorm"
    r = relu(n) @ "act" "Relu"
    output y = r)",
                       R"(
    c = conv(transpose(x, order=[0, 2, 1]), f32[4, 4, 1] random, f32[4] random, window={kernel=[1]},
             activation=relu) @ "stem" "Conv"
    output y = transpose(c, order=[0, 2, 1]) @ "act" "Relu")"));
}

TEST(Epilogues, FoldsScales) {
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, W, 4]", R"(
    output y = div(conv(x, f32[6, 2, 3] random, f32[6] random, window={kernel=[3]}, groups=2), f32[6] random))",
                       "output y = conv(x, f32[6, 2, 3] random, f32[6] random, window={kernel=[3]}, groups=2)"));
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, W, 4]", R"(
    output y = mul(conv_transpose(x, f32[4, 3, 3] random, window={kernel=[3]}, groups=2), f32[6] random))",
                       "output y = conv_transpose(x, f32[4, 3, 3] random, window={kernel=[3]}, groups=2)"));
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, W, 4]", "output y = mul(f32[6] random, matmul(x, f32[4, 6] random))",
                       "output y = matmul(x, f32[4, 6] random)"));
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, W, 4]",
                       "output y = mul(matmul(x, f32[6, 4] random, transpose_b=true), f32[6] random)",
                       "output y = matmul(x, f32[6, 4] random, transpose_b=true)"));
  EXPECT_TRUE(rewrites("fold-scale", "x: f32[N, W, 4]",
                       "output y = mul(layer_norm(x, f32[4] random, f32[4] random), 3)",
                       "output y = layer_norm(x, f32[4] random, f32[4] random)"));
}

TEST(Epilogues, LeavesScalesThatAreNotOfTheWeights) {
  EXPECT_TRUE(spares("fold-scale", "x: f32[4, 4]", "output y = mul(matmul(x, f32[4, 4] random), f32[4, 1] random)"));
  EXPECT_TRUE(
      spares("fold-scale", "x: f32[N, W, 4]", "output y = mul(matmul(x, f32[4, 4] random, activation=tanh), 2)"));
  EXPECT_TRUE(spares("fold-scale", "x: f32[N, W, 4]", "output y = mul(matmul(x, f32[4, 4] random, _, x), 2)"));
  EXPECT_TRUE(spares("fold-scale", "x: f32[N, W, 4]", "output y = div(matmul(x, f32[4, 4] random), 0)"));
  EXPECT_TRUE(spares("fold-scale", "x: f32[N, W, 4]", "output y = div(2, matmul(x, f32[4, 4] random))"));
  EXPECT_TRUE(spares("fold-scale", "x: f32[N, W, 4]", "p = matmul(x, f32[4, 4] random) output p, y = mul(p, 2)"));
  EXPECT_TRUE(spares("fold-scale", "x: f32[N, W, 4], w: f32[4, 4]", "output y = mul(matmul(x, w), 2)"));
}

TEST(Epilogues, FoldsBiases) {
  EXPECT_TRUE(rewrites("fold-bias", "x: f32[N, W, 4]", R"(
    output y = sub(conv(x, f32[6, 4, 3] random, f32[6] random, window={kernel=[3]}), f32[1, 1, 6] random))",
                       "output y = conv(x, f32[6, 4, 3] random, f32[6] random, window={kernel=[3]})"));
  EXPECT_TRUE(rewrites("fold-bias", "x: f32[N, 4]", R"(
    output y = add(reshape(matmul(x, f32[4, 6] random), shape=[N, 2, 3, 1]), f32[2, 3, 1] random))",
                       "output y = reshape(matmul(x, f32[4, 6] random, f32[6] random), shape=[N, 2, 3, 1])"));
  EXPECT_TRUE(spares("fold-bias", "x: f32[4, 4]",
                     "output y = add(reshape(matmul(x, f32[4, 4] random), shape=[4, 2, 2]), f32[4, 1, 1] random)"));
  EXPECT_TRUE(spares("fold-bias", "x: f32[N, 1]", "output y = add(matmul(x, f32[1, 1] random), f32[4] random)"));
  EXPECT_TRUE(spares("fold-bias", "x: f32[N, W, 4]", "output y = sub(f32[4] random, matmul(x, f32[4, 4] random))"));
}

TEST(Epilogues, FusesResiduals) {
  EXPECT_TRUE(rewrites("fuse-residual", "x: f32[N, W, 4]", "output y = relu(add(x, matmul(x, f32[4, 4] random)))",
                       "output y = matmul(x, f32[4, 4] random, _, x, activation=relu)"));
  EXPECT_TRUE(rewrites("fuse-residual", "x: f32[N, W, 4]", R"(
    p = matmul(reshape(x, shape=[N*W, 4]), f32[4, 4] random)
    output y = add(reshape(p, shape=[N, W, 4]), x))",
                       "output y = matmul(x, f32[4, 4] random, _, x)"));
  EXPECT_TRUE(
      spares("fuse-residual", "x: f32[N, W, 4], r: f32[W, 4]", "output y = add(matmul(x, f32[4, 4] random), r)"));
  EXPECT_TRUE(spares("fuse-residual", "x: f32[N, W, 4]", "p = matmul(x, f32[4, 4] random) output y = add(p, p)"));
  EXPECT_TRUE(spares("fuse-residual", "x: f32[N, W, 4]", "output y = add(relu(matmul(x, f32[4, 4] random)), x)"));
  EXPECT_TRUE(spares("fuse-residual", "x: f32[N, 4]",
                     "output y = add(matmul(expand(f32[4] random, shape=[N, 4]), f32[4, 4] random), x)"));
}

TEST(Epilogues, FusesOneActivation) {
  EXPECT_TRUE(rewrites("fuse-activation", "x: f32[N, W, 4]",
                       "output y = exp(tanh(conv(x, f32[6, 4, 3] random, window={kernel=[3]})))",
                       "output y = exp(conv(x, f32[6, 4, 3] random, window={kernel=[3]}, activation=tanh))"));
  EXPECT_TRUE(
      spares("fuse-activation", "x: f32[N, W, 4]", "p = matmul(x, f32[4, 4] random) output y = sub(p, tanh(p))"));
}

TEST(Epilogues, FoldsZeroPadding) {
  EXPECT_TRUE(rewrites("fold-padding", "x: f32[N, W, 4]", R"(
    output y = conv(pad(x, 0, before=[0, 1, 0], after=[0, 2, 0]), f32[6, 4, 3] random, window={kernel=[3]}))",
                       "output y = conv(x, f32[6, 4, 3] random, window={kernel=[3], pad_before=[1], pad_after=[2]})"));
  EXPECT_TRUE(spares("fold-padding", "x: f32[N, W, 4]", R"(
    output y = conv(pad(x, 1, before=[0, 1, 0], after=[0, 0, 0]), f32[6, 4, 3] random, window={kernel=[3]}))"));
  EXPECT_TRUE(spares("fold-padding", "x: f32[N, W, 4]", R"(
    output y = conv(pad(x, before=[0, 1, 0], after=[0, 0, 0], mode=edge), f32[6, 4, 3] random, window={kernel=[3]}))"));
  EXPECT_TRUE(spares("fold-padding", "x: f32[N, W, 4]", R"(
    output y = conv(pad(x, before=[0, -1, 0], after=[0, 0, 0]), f32[6, 4, 3] random, window={kernel=[3]}))"));
  EXPECT_TRUE(spares("fold-padding", "x: f32[N, W, 4]", R"(
    output y = conv(pad(x, before=[1, 0, 0], after=[0, 0, 0]), f32[6, 4, 3] random, window={kernel=[3]}))"));
}

TEST(Epilogues, TurnsAWholeImagePoolIntoAReduction) {
  EXPECT_TRUE(rewrites("pool-to-reduce", "x: f32[N, 2, 3, C]", "output y = pool(x, fn=average, window={kernel=[2, 3]})",
                       "output y = reduce(x, fn=mean, axes=[1, 2])"));
  EXPECT_TRUE(spares("pool-to-reduce", "x: f32[N, 3, C]",
                     "output y = pool(x, window={kernel=[3], strides=[3], pad_before=[1]})"));
}

TEST(Epilogues, SplitsProjections) {
  EXPECT_TRUE(rewrites("split-projection", "x: f32[N, 4]", R"(
    p = reshape(matmul(x, f32[4, 64] random, f32[64] random), shape=[N, 4, 2, 8])
    output a = slice(p, starts=[0, 0, 0, 0], sizes=[N, 4, 1, 8], steps=[1, 1, 1, 1])
    output b = slice(p, starts=[0, 0, 1, 0], sizes=[N, 4, 1, 8], steps=[1, 1, 1, 1]))",
                       R"(
    output a = reshape(matmul(x, f32[4, 32] random, f32[32] random), shape=[N, 4, 1, 8])
    output b = reshape(matmul(x, f32[4, 32] random, f32[32] random), shape=[N, 4, 1, 8]))"));
  EXPECT_TRUE(rewrites("split-projection", "x: f32[N, 4]", R"(
    p = matmul(x, f32[64, 4] random, transpose_b=true)
    output y = slice(p, starts=[0, 30], sizes=[N, 32], steps=[1, 1]))",
                       "output y = matmul(x, f32[32, 4] random, transpose_b=true)"));
  EXPECT_TRUE(spares("split-projection", "x: f32[N, 4]", R"(
    p = matmul(x, f32[4, 64] random)
    output p, y = slice(p, starts=[0, 0], sizes=[N, 32], steps=[1, 1]))"));
  EXPECT_TRUE(spares("split-projection", "x: f32[N, 4]", R"(
    p = matmul(x, f32[4, 64] random)
    output a = slice(p, starts=[0, 0], sizes=[N, 40], steps=[1, 1])
    output b = slice(p, starts=[0, 20], sizes=[N, 40], steps=[1, 1]))"));
  EXPECT_TRUE(spares("split-projection", "x: f32[N, 4]", R"(
    p = matmul(x, f32[4, 64] random)
    output y = slice(p, starts=[1, 0], sizes=[1, 32], steps=[1, 1]))"));
}

}  // namespace
}  // namespace stretto
