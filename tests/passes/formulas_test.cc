// Rules that recognise activations, softmax, norms and embedding bags.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Formulas, Silu) {
  EXPECT_TRUE(rewrites("fuse-silu", "x: f32[N, 4]", "output y = mul(sigmoid(x), x)", "output y = silu(x)"));
  EXPECT_TRUE(rewrites("fuse-silu", "x: f32[N, 4]", "output y = div(x, add(exp(neg(x)), 1))", "output y = silu(x)"));
  EXPECT_TRUE(spares("fuse-silu", "x: f32[N, 4]", "output y = mul(sigmoid(x), neg(x))"));
  EXPECT_TRUE(spares("fuse-silu", "x: f32[N, 4]", "s = sigmoid(x) output s, y = mul(x, s)"));
}

TEST(Formulas, Gelu) {
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f32[N, 4]", "output y = mul(mul(x, add(erf(div(x, 1.4142135)), 1)), 0.5)",
                       "output y = gelu(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f32[N, 4]", "output y = mul(mul(0.5, x), add(erf(div(x, 1.4142135)), 1))",
                       "output y = gelu(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f32[N, 4]", "output y = mul(x, mul(0.5, add(erf(div(x, 1.4142135)), 1)))",
                       "output y = gelu(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f32[N, 4]", "output y = div(mul(x, add(1, erf(mul(x, 0.70710677)))), 2)",
                       "output y = gelu(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f32[N, 4]", "output y = mul(x, add(0.5, mul(0.5, erf(div(x, 1.4142135)))))",
                       "output y = gelu(x)"));
  EXPECT_TRUE(spares("fuse-gelu", "x: f32[N, 4]", "output y = mul(mul(x, add(erf(div(x, 1.414)), 1)), 0.5)"));
  EXPECT_TRUE(spares("fuse-gelu", "x: f32[N, 4]", "output y = mul(mul(x, add(erf(div(x, 1.4142135)), 1)), 0.50001)"));
  EXPECT_TRUE(spares("fuse-gelu", "x: f32[N, 4]",
                     "output y = mul(mul(x, add(erf(div(x, 1.4142135)), 1)), f32[1, 1, 1] {0.5})"));
}

TEST(Formulas, GeluTanh) {
  EXPECT_TRUE(rewrites("fuse-gelu-tanh", "x: f32[N, 4]", R"(
    u = mul(0.7978846, add(x, mul(0.044715, pow(x, 3))))
    output y = mul(mul(x, 0.5), add(1, tanh(u))))",
                       "output y = gelu_tanh(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu-tanh", "x: f32[N, 4]", R"(
    u = mul(mul(x, 0.7978846), add(1, mul(mul(0.044715, x), x)))
    output y = mul(0.5, mul(x, add(tanh(u), 1))))",
                       "output y = gelu_tanh(x)"));
  EXPECT_TRUE(rewrites("fuse-gelu-tanh", "x: f32[N, 4]", R"(
    u = mul(x, add(0.7978846, mul(0.035677407, mul(x, x))))
    output y = mul(x, div(add(tanh(u), 1), 2)))",
                       "output y = gelu_tanh(x)"));
  EXPECT_TRUE(spares("fuse-gelu-tanh", "x: f32[N, 4]", R"(
    u = mul(0.7978846, add(x, mul(0.044715, pow(x, 2))))
    output y = mul(mul(x, 0.5), add(1, tanh(u))))"));
}

TEST(Formulas, HardSigmoid) {
  EXPECT_TRUE(rewrites("fuse-hard-sigmoid", "x: f32[N, 4]", "output y = div(min(relu(add(x, 3)), 6), 6)",
                       "output y = hard_sigmoid(x, a=0.16666667, b=0.5)"));
  EXPECT_TRUE(rewrites("fuse-hard-sigmoid", "x: f32[N, 4]", "output y = clamp(add(div(x, 6), 0.5), b=1)",
                       "output y = hard_sigmoid(x, a=0.16666667, b=0.5)"));
  EXPECT_TRUE(spares("fuse-hard-sigmoid", "x: f32[N, 4]", "output y = div(clamp(add(x, 3), b=5), 6)"));
  EXPECT_TRUE(rewrites("fuse-hard-sigmoid", "x: f32[N, 4]", "output y = clamp(add(0.4, mul(x, 0.2)), b=1)",
                       "output y = hard_sigmoid(x, a=0.2, b=0.4)"));
}

TEST(Formulas, HardSwish) {
  EXPECT_TRUE(rewrites("fuse-hard-swish", "x: f32[N, 4]", "output y = mul(x, hard_sigmoid(x, a=0.16666667, b=0.5))",
                       "output y = hard_swish(x)"));
  EXPECT_TRUE(rewrites("fuse-hard-swish", "x: f32[N, 4]", "output y = div(mul(x, clamp(add(x, 3), b=6)), 6)",
                       "output y = hard_swish(x)"));
  EXPECT_TRUE(rewrites("fuse-hard-swish", "x: f32[N, 4]", "output y = mul(x, mul(clamp(add(3, x), b=6), 0.16666667))",
                       "output y = hard_swish(x)"));
  EXPECT_TRUE(spares("fuse-hard-swish", "x: f32[N, 4]", "output y = mul(x, hard_sigmoid(x, a=0.2, b=0.5))"));
}

TEST(Formulas, Softmax) {
  EXPECT_TRUE(rewrites("fuse-softmax", "x: f32[N, 4]", R"(
    e = exp(sub(x, reduce(x, fn=max, axes=[1])))
    output y = div(e, reduce(e, axes=[1])))",
                       "output y = softmax(x, axis=1)"));
  EXPECT_TRUE(rewrites("fuse-softmax", "x: f32[N, 4]", "output y = div(exp(x), reduce(exp(x), axes=[1]))",
                       "output y = softmax(x, axis=1)"));
  EXPECT_TRUE(spares("fuse-softmax", "x: f32[N, 4]", "output y = div(exp(x), reduce(exp(x), axes=[0, 1]))"));
  EXPECT_TRUE(spares("fuse-softmax", "x: f32[N, 4]", "e = exp(x) output e, y = div(e, reduce(e, axes=[1]))"));
  EXPECT_TRUE(rewrites("fuse-softmax", "x: f32[N, 4]", R"(
    s = sub(x, reduce(x, fn=max, axes=[1]))
    output y = sub(s, log(reduce(exp(s), axes=[1]))))",
                       "output y = softmax(x, axis=1, log=true)"));
}

TEST(Formulas, LayerNorm) {
  EXPECT_TRUE(rewrites("fuse-layer-norm", "x: f32[N, 4]", R"(
    d = sub(x, reduce(x, fn=mean, axes=[1]))
    n = div(d, sqrt(add(reduce(pow(d, 2), fn=mean, axes=[1]), 0.01)))
    output y = add(mul(n, f32[4] random), f32[4] random))",
                       "output y = layer_norm(x, f32[4] random, f32[4] random, epsilon=0.01)"));
  EXPECT_TRUE(spares("fuse-layer-norm", "x: f32[N, 4]",
                     "output y = div(x, sqrt(add(reduce(mul(x, x), fn=sum, axes=[1]), 0.01)))"));
}

TEST(Formulas, RmsNorm) {
  EXPECT_TRUE(rewrites("fuse-layer-norm", "x: f32[N, 4]",
                       "output y = mul(x, div(1, sqrt(add(reduce(pow(x, 2), fn=mean, axes=[1]), 1e-5))))",
                       "output y = layer_norm(x, center=false)"));
  EXPECT_TRUE(rewrites("fuse-layer-norm", "x: f32[N, 4]", R"(
    d = sub(x, reduce(x, fn=mean, axes=[0]))
    output y = div(d, sqrt(add(reduce(mul(d, d), fn=mean, axes=[1]), 1e-5))))",
                       "output y = layer_norm(sub(x, reduce(x, fn=mean, axes=[0])), center=false)"));
}

TEST(Formulas, LayerNormOfChannelsFirstImages) {
  EXPECT_TRUE(rewrites("fuse-layer-norm", "x: f32[N, H, W, 4]", R"(
    t = transpose(x, order=[0, 3, 1, 2])
    d = sub(t, reduce(t, fn=mean, axes=[1]))
    n = div(d, sqrt(add(reduce(mul(d, d), fn=mean, axes=[1]), 1e-5)))
    output y = transpose(mul(f32[4, 1, 1] random, n), order=[0, 2, 3, 1]))",
                       "output y = layer_norm(x, f32[4] random)"));
}

TEST(Formulas, GroupNorm) {
  EXPECT_TRUE(rewrites("fuse-group-norm", "x: f32[N, H, W, 4]", R"(
    g = reshape(transpose(x, order=[0, 3, 1, 2]), shape=[N, 2, 2*H*W])
    n = reshape(add(mul(layer_norm(g), f32[2, 1] {1}), f32[2, 1] {0}), shape=[N, 4, H, W])
    output y = transpose(add(mul(n, f32[4, 1, 1] random), f32[4, 1, 1] random), order=[0, 2, 3, 1]))",
                       "output y = group_norm(x, f32[4] random, f32[4] random, groups=2)"));
  for (const char* grouped : {"[N, 2, 6]", "[N, 3, 4]", "[2*N, 1, 6]"}) {
    EXPECT_TRUE(spares(
        "fuse-group-norm", "x: f32[N, 3, 2, 2]",
        std::string("g = reshape(x, shape=") + grouped + ") output y = reshape(layer_norm(g), shape=[N, 3, 2, 2])"));
  }
}

TEST(Formulas, EmbeddingBag) {
  EXPECT_TRUE(rewrites("fuse-embedding-bag", "i: i64[N, L]",
                       "output y = reduce(gather(f32[5, 3] random, i), fn=mean, axes=[1])",
                       "output y = reshape(embedding_bag(f32[5, 3] random, i, fn=mean), shape=[N, 1, 3])"));
  EXPECT_TRUE(spares("fuse-embedding-bag", "i: i64[N, L]", "output y = reduce(gather(f32[5, 3] random, i), axes=[0])"));
  EXPECT_TRUE(spares("fuse-embedding-bag", "i: i64[N, L]",
                     "output y = reduce(gather(f32[5, 3] random, i), fn=prod, axes=[1])"));
}

}  // namespace
}  // namespace stretto
