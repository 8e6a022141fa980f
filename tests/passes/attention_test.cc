// Rules that recognise attention, and let it read keys and values in place.
#include "rewrites.h"

namespace stretto {
namespace {

constexpr const char* kProjections =
    "a: f32[B, S, 2, 3], b: f32[B, T, 2, 3], c: f32[B, T, 2, 4], m: f32[B, 1, 1, T], keep: bool[S, T]";

/// Puts statements that make the weights `w` from `q` and `k` between the transposes that exporters write.
std::string split_heads(const std::string& weights) {
  return R"(
    q = transpose(a, order=[0, 2, 1, 3])
    k = transpose(b, order=[0, 2, 3, 1])
    v = transpose(c, order=[0, 2, 1, 3])
  )" + weights +
         " output y = transpose(matmul(w, v), order=[0, 2, 1, 3])";
}

TEST(Attention, TakesScalesFromAnywhere) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections, split_heads("w = softmax(div(matmul(q, k), 4), axis=3)"),
                       "output y = attention(a, b, c, scale=0.25)"));
  EXPECT_TRUE(rewrites("fuse-attention", kProjections,
                       split_heads("w = softmax(matmul(mul(q, 0.5), mul(0.25, k)), axis=3)"),
                       "output y = attention(a, b, c, scale=0.125)"));
}

TEST(Attention, TakesAdditiveMasks) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections,
                       split_heads("w = softmax(add(expand(m, shape=[B, 2, S, T]), matmul(q, k)), axis=3)"),
                       "output y = attention(a, b, c, m)"));
  EXPECT_TRUE(rewrites("fuse-attention", kProjections,
                       split_heads("w = softmax(mul(add(add(matmul(q, k), m), f32[2, 1, 1] random), 0.5), axis=3)"),
                       "output y = attention(a, b, c, add(mul(m, 0.5), f32[1, 2, 1, 1] random), scale=0.5)"));
}

TEST(Attention, TakesSelectedMasks) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections,
                       split_heads("w = softmax(select(keep, matmul(q, k), -1e9), axis=3)"),
                       "output y = attention(a, b, c, reshape(select(keep, 0, -1e30), shape=[1, 1, S, T]))"));
  EXPECT_TRUE(
      spares("fuse-attention", kProjections, split_heads("w = softmax(select(keep, matmul(q, k), -1), axis=3)")));
  EXPECT_TRUE(spares("fuse-attention", kProjections,
                     split_heads("w = softmax(add(select(keep, matmul(q, k), -1e4), m), axis=3)")));
}

TEST(Attention, TakesASelectionAfterABias) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections,
                       split_heads("w = softmax(select(keep, -1e35, add(matmul(q, k), m)), axis=3)"), R"(
    shut = reshape(select(keep, -1e35, 0), shape=[1, 1, S, T])
    output y = attention(a, b, c, select(reshape(keep, shape=[1, 1, S, T]), shut, m)))"));
}

TEST(Attention, TakesTheGuardAgainstMaskedRows) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections, split_heads(R"(
    p = softmax(add(matmul(q, k), select(keep, 0, -inf)), axis=3)
    w = select(not(equal(p, p)), 0, p))"),
                       R"(
    output y = attention(a, b, c, reshape(select(keep, 0, -inf), shape=[1, 1, S, T]), zero_masked_rows=true))"));
}

TEST(Attention, LeavesOtherComputationsAlone) {
  EXPECT_TRUE(spares("fuse-attention", kProjections, split_heads("w = softmax(matmul(q, k), axis=2)")));
  EXPECT_TRUE(spares("fuse-attention", kProjections, split_heads("w = softmax(matmul(q, k), axis=3) output w")));
  EXPECT_TRUE(spares("fuse-attention", kProjections, split_heads("s = matmul(q, k) output s w = softmax(s, axis=3)")));
  EXPECT_TRUE(spares("fuse-attention", kProjections, split_heads("w = softmax(tanh(matmul(q, k)), axis=3)")));
  EXPECT_TRUE(spares("fuse-attention", "q: f32[1, S, 3], k: f32[1, 3, S], v: f32[1, S, 3], m: f32[B, S, S]",
                     "output y = matmul(softmax(add(matmul(q, k), m), axis=2), v)"));
}

TEST(Attention, TakesBatchAndHeadsAsOneAxis) {
  EXPECT_TRUE(rewrites("fuse-attention", kProjections, R"(
    q = reshape(transpose(mul(a, 0.5), order=[0, 2, 1, 3]), shape=[2*B, S, 3])
    k = reshape(transpose(b, order=[0, 2, 1, 3]), shape=[2*B, T, 3])
    v = reshape(transpose(c, order=[0, 2, 1, 3]), shape=[2*B, T, 4])
    s = add(reshape(matmul(q, transpose(k, order=[0, 2, 1])), shape=[B, 2, S, T]), m)
    r = matmul(softmax(reshape(s, shape=[2*B, S, T]), axis=2), v)
    output y = transpose(reshape(r, shape=[B, 2, S, 4]), order=[0, 2, 1, 3]))",
                       "output y = attention(a, b, c, m, scale=0.5)"));
}

TEST(Attention, TakesSequenceFirstProjections) {
  EXPECT_TRUE(rewrites("fuse-attention", "x: f32[S, B, 6]", R"(
    h = reshape(x, shape=[S, 2*B, 3])
    q = transpose(h, order=[1, 0, 2])
    r = matmul(softmax(matmul(q, transpose(h, order=[1, 2, 0])), axis=2), q)
    output y = reshape(transpose(r, order=[1, 0, 2]), shape=[S, B, 6]))",
                       R"(
    h = reshape(x, shape=[1, S, 2*B, 3])
    output y = reshape(attention(h, h, h), shape=[S, B, 6]))"));
}

TEST(Attention, TakesAMaskForEachWindow) {
  EXPECT_TRUE(rewrites("fuse-attention", "images: f32[B], x: f32[3*B, 4, 2, 5]", R"(
    h = transpose(x, order=[0, 2, 1, 3])
    s = reshape(matmul(h, h, transpose_b=true), shape=[B, 3, 2, 4, 4])
    w = softmax(reshape(add(s, f32[3, 1, 4, 4] random), shape=[3*B, 2, 4, 4]), axis=3)
    output y = transpose(matmul(w, h), order=[0, 2, 1, 3]))",
                       R"(
    m = expand(f32[1, 3, 1, 4, 4] random, shape=[B, 3, 1, 4, 4])
    output y = attention(x, x, x, reshape(m, shape=[3*B, 1, 4, 4])))"));
}

TEST(Attention, SplitsAFusedProjection) {
  EXPECT_TRUE(rewrites("read-projections", "x: f32[B, S, 4]", R"(
    p = reshape(matmul(x, f32[4, 96] random), shape=[B, S, 3, 2, 16])
    t = transpose(p, order=[2, 0, 3, 1, 4])
    k = transpose(gather(t, i64[] {1}), order=[0, 1, 3, 2])
    w = softmax(matmul(mul(gather(t, i64[] {0}), 0.125), k), axis=3)
    output y = transpose(matmul(w, gather(t, i64[] {2})), order=[0, 2, 1, 3]))",
                       R"(
    q = reshape(matmul(x, f32[4, 32] random), shape=[B, S, 2, 16])
    k = reshape(matmul(x, f32[4, 32] random), shape=[B, S, 2, 16])
    v = reshape(matmul(x, f32[4, 32] random), shape=[B, S, 2, 16])
    output y = attention(q, k, v, scale=0.125))"));
}

TEST(Attention, ReadsACacheWithSharedHeads) {
  EXPECT_TRUE(rewrites("share-heads", "a: f32[B, S, 6, 3], past: f32[B, 2, P, 3], b: f32[B, S, 2, 3]", R"(
    present = concat(past, transpose(b, order=[0, 2, 1, 3]), axis=2)
    e = expand(reshape(present, shape=[B, 2, 1, P + S, 3]), shape=[B, 2, 3, P + S, 3])
    k = reshape(e, shape=[B, 6, P + S, 3])
    s = matmul(transpose(a, order=[0, 2, 1, 3]), transpose(k, order=[0, 1, 3, 2]))
    output present, y = transpose(matmul(softmax(s, axis=3), k), order=[0, 2, 1, 3]))",
                       R"(
    present = concat(past, transpose(b, order=[0, 2, 1, 3]), axis=2)
    output present, y = attention(a, present, present, kv_heads_first=true))"));
  EXPECT_TRUE(spares("share-heads", "q: f32[B, S, 6, 3], b: f32[B, 1, 2, S, 3]", R"(
    k = reshape(expand(b, shape=[B, 3, 2, S, 3]), shape=[B, 6, S, 3])
    output y = attention(q, k, k, kv_heads_first=true))"));
}

TEST(Attention, SharesOneHead) {
  for (const std::string k : {"b", "expand(b, shape=[B, 3, T, 4])"}) {
    EXPECT_TRUE(rewrites("fuse-attention", "a: f32[B, S, 3, 4], b: f32[B, 1, T, 4]", "k = " + k + R"(
      s = matmul(transpose(a, order=[0, 2, 1, 3]), transpose(k, order=[0, 1, 3, 2]))
      output y = transpose(matmul(softmax(s, axis=3), k), order=[0, 2, 1, 3]))",
                         "output y = attention(a, b, b, kv_heads_first=true)"));
  }
}

TEST(Attention, ReadsKeysAndValuesAsTheyLie) {
  EXPECT_TRUE(rewrites("transpose-in-attention", "q: f32[B, S, 2, 3], b: f32[B, 2, T, 3]",
                       "k = transpose(b, order=[0, 2, 1, 3]) output y = attention(q, k, k)",
                       "output y = attention(q, b, b, kv_heads_first=true)"));
  EXPECT_TRUE(spares("transpose-in-attention", "q: f32[B, S, 2, 3], b: f32[B, 2, S, 3]",
                     "output y = attention(q, transpose(b, order=[0, 2, 1, 3]), q)"));
}

}  // namespace
}  // namespace stretto
