// Rules that move transposes.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Layout, SinksThroughElementwiseNodesWithBroadcastConstants) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    output y = transpose(exp(mul(t, f32[4, 1, 1] random)), order=[0, 2, 3, 1]))",
                       "output y = exp(mul(x, f32[1, 1, 1, 4] random))"));
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    output y = transpose(cast(select(less(t, 0), t, 1), to=i32), order=[0, 2, 3, 1]))",
                       "output y = cast(select(less(x, 0), x, 1), to=i32)"));
}

TEST(Layout, SinksThroughSkipConnections) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    a = tanh(t)
    b = transpose(layer_norm(transpose(a, order=[0, 2, 3, 1])), order=[0, 3, 1, 2])
    output y = transpose(sub(a, b), order=[0, 2, 3, 1]))",
                       "a = tanh(x) output y = sub(a, layer_norm(a))"));
}

TEST(Layout, SinksThroughSqueezeAndExcite) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    m = reshape(reduce(t, fn=mean, axes=[2, 3]), shape=[N, 4])
    s = reshape(matmul(m, f32[4, 4] random), shape=[N, 4, 1, 1])
    output y = transpose(mul(t, sigmoid(s)), order=[0, 2, 3, 1]))",
                       R"(
    output y = mul(x, matmul(reduce(x, fn=mean, axes=[1, 2]), f32[4, 4] random, activation=sigmoid)))"));
}

TEST(Layout, SinksThroughCopies) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    s = slice(t, starts=[0, 3, 0, 0], sizes=[N, 2, H, W], steps=[1, -2, 1, 1])
    p = pad(concat(t, s, axis=1), 5, before=[0, 0, 1, 0], after=[0, 0, 0, 2])
    output y = transpose(gather(p, i64[2] {5, 0}, axis=1), order=[0, 2, 3, 1]))",
                       R"(
    s = slice(x, starts=[0, 0, 0, 3], sizes=[N, H, W, 2], steps=[1, 1, 1, -2])
    p = pad(concat(x, s, axis=3), 5, before=[0, 1, 0, 0], after=[0, 0, 2, 0])
    output y = gather(p, i64[2] {5, 0}, axis=3))"));
}

TEST(Layout, SinksThroughResize) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    r = resize(t, f32[4] {1, 1, 2, 3}, sizes=[N, 4, 2*H, 3*W], interpolation=linear)
    output y = transpose(r, order=[0, 2, 3, 1]))",
                       "output y = resize(x, f32[4] random, sizes=[N, 2*H, 3*W, 4], interpolation=linear)"));
}

TEST(Layout, SinksThroughSoftmaxAndTopK) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    v, i = top_k(softmax(t, axis=1), k=1, axis=1)
    output i
    output y = transpose(v, order=[0, 2, 3, 1]))",
                       R"(
    v, i = top_k(softmax(x, axis=3), k=1, axis=3) output i = reshape(i, shape=[N, 1, H, W]), y = v)"));
}

TEST(Layout, SinksThroughDetectionHeads) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4], z: f32[N, 2, 3, 4]", R"(
    a = reshape(tanh(transpose(x, order=[0, 3, 1, 2])), shape=[N, 4, H*W])
    b = reshape(transpose(z, order=[0, 3, 1, 2]), shape=[N, 4, 6])
    output y = transpose(sigmoid(concat(a, b, axis=2)), order=[0, 2, 1]))",
                       R"(
    output y = sigmoid(concat(reshape(tanh(x), shape=[N, H*W, 4]), reshape(z, shape=[N, 6, 4]), axis=1)))"));
}

TEST(Layout, SinksThroughProductsAndNormsOfRows) {
  EXPECT_TRUE(rewrites("unflatten-matmul", "x: f32[B, S, 4]", R"(
    rows = reshape(layer_norm(transpose(x, order=[1, 0, 2])), shape=[B*S, 4])
    p = reshape(matmul(rows, f32[4, 4] random), shape=[S, B, 4])
    output y = add(x, transpose(p, order=[1, 0, 2])))",
                       "output y = matmul(layer_norm(x), f32[4, 4] random, _, x)"));
  EXPECT_TRUE(spares("unflatten-matmul", "x: f32[B, S, 4]", R"(
    output y = reshape(matmul(reshape(x, shape=[B*S, 4]), f32[4, 4] random), shape=[B, 2*S, 2]))"));
  EXPECT_TRUE(spares("sink-transposes", "x: f32[B, 4, S]", R"(
    output y = transpose(matmul(transpose(x, order=[0, 2, 1]), f32[4, 4] random), order=[0, 2, 1]))"));
}

TEST(Layout, LeavesATransposeWhereTheValueIsSmallest) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    output y = resize(tanh(t), sizes=[N, 4, 4*H, 4*W]))",
                       "output y = resize(transpose(tanh(x), order=[0, 3, 1, 2]), sizes=[N, 4, 4*H, 4*W])"));
}

TEST(Layout, KeepsTheLayoutOfIntermediateOutputs) {
  EXPECT_TRUE(rewrites("sink-transposes", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    a = tanh(t)
    output a
    output y = transpose(exp(a), order=[0, 2, 3, 1]))",
                       "a = tanh(x) output a = transpose(a, order=[0, 3, 1, 2]), y = exp(a)"));
}

TEST(Layout, AddsNoTransposes) {
  EXPECT_TRUE(spares("sink-transposes", "x: f32[N, H, W, 4], z: f32[N, 4, H, W]",
                     "output y = add(transpose(x, order=[0, 3, 1, 2]), z)"));
  EXPECT_TRUE(
      spares("sink-transposes", "x: f32[N, H, W, 4]", "output y = softmax(transpose(x, order=[0, 3, 1, 2]), axis=3)"));
}

TEST(Layout, GathersBeforeTransposing) {
  EXPECT_TRUE(rewrites("gather-before-transpose", "x: f32[N, 9, 3], i: i64[2, 2]",
                       "output y = gather(transpose(x, order=[2, 1, 0]), i, axis=1)",
                       "output y = transpose(gather(x, i, axis=1), order=[3, 1, 2, 0])"));
  EXPECT_TRUE(spares("gather-before-transpose", "x: f32[N, 2, 3], i: i64[2, 2]",
                     "output y = gather(transpose(x, order=[2, 1, 0]), i, axis=1)"));
}

TEST(Layout, LetsMatMulTranspose) {
  EXPECT_TRUE(rewrites("transpose-in-matmul", "a: f32[N, 2, K], b: f32[N, 3, K]",
                       "output y = matmul(a, transpose(b, order=[0, 2, 1]))",
                       "output y = matmul(a, b, transpose_b=true)"));
  EXPECT_TRUE(spares("transpose-in-matmul", "a: f32[N, 2, K], b: f32[K, N, 3]",
                     "output y = matmul(a, transpose(b, order=[1, 0, 2]))"));
}

}  // namespace
}  // namespace stretto
