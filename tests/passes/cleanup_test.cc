// Rules that fold constants, and remove dead nodes, duplicates and needless arithmetic.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Cleanup, RemovesDeadNodes) {
  EXPECT_TRUE(
      rewrites("remove-dead-nodes", "x: f32[N, 4]", "unused = exp(neg(x)) output y = abs(x)", "output y = abs(x)"));
  EXPECT_TRUE(rewrites("remove-dead-nodes", "n: i64[1]", "read_sizes(n, symbols=[K]) unused = iota(count=K) output n",
                       "output n"));
  EXPECT_TRUE(
      spares("remove-dead-nodes", "n: i64[1]", "read_sizes(n, symbols=[K], natural=true) output y = iota(count=K)"));
}

TEST(Cleanup, MergesDuplicates) {
  EXPECT_TRUE(rewrites("merge-duplicates", "x: f32[N, 4]", "output y = sub(add(x, 2), add(x, 2))",
                       "a = add(x, 2) output y = sub(a, a)"));
  EXPECT_TRUE(spares("merge-duplicates", "x: f32[N, 4]", "output y = sub(elu(x, a=1), elu(x, a=2))"));
  EXPECT_TRUE(spares("merge-duplicates", "x: f32[N, 4]", "output y = mul(sub(x, 2), sub(3, x))"));
}

TEST(Cleanup, FoldsConstants) {
  EXPECT_TRUE(rewrites("fold-constants", "x: f32[N, 4]", "output y = add(x, exp(neg(f32[4] random)))",
                       "output y = add(x, f32[4] random)"));
  EXPECT_TRUE(rewrites("fold-constants", "", "output a = cast(f16[5000] random), b = cast(bf16[5000] random)",
                       "output a = f32[5000] random, b = f32[5000] random", 0));
  EXPECT_TRUE(spares("fold-constants", "", "output y = expand(f32[300] random, shape=[300, 300])"));
  EXPECT_TRUE(spares("fold-constants", "x: f32[N, 4]", "output y = expand(f32[4] random, shape=[N, 4])"));
}

TEST(Cleanup, KeepsMatMulWeightsInPlace) {
  EXPECT_TRUE(rewrites("keep-weights-in-place", "x: f32[N, 4]",
                       "output y = matmul(x, transpose(f32[3, 4] random, order=[1, 0]))",
                       "output y = matmul(x, f32[3, 4] random, transpose_b=true)"));
  EXPECT_TRUE(spares("keep-weights-in-place", "x: f32[4, N]",
                     "output y = matmul(transpose(f32[4, 3] random, order=[1, 0]), x)"));
}

TEST(Cleanup, PassesConstantsIntoBranches) {
  EXPECT_TRUE(rewrites("pass-constants-in", "c: bool[], x: f32[N, 4]", R"(
    output y = if(c, x, f32[4, 4] random, results={types=[f32[N, 4]]},
      then_branch={input a: f32[N, 4], w: f32[4, 4] output r = relu(matmul(a, w))},
      else_branch={input a: f32[N, 4], w: f32[4, 4] output r = mul(a, sigmoid(a))}))",
                       R"(
    output y = if(c, x, f32[4, 4] random, results={types=[f32[N, 4]]},
      then_branch={input a: f32[N, 4], w: f32[4, 4] output r = matmul(a, f32[4, 4] random, activation=relu)},
      else_branch={input a: f32[N, 4], w: f32[4, 4] output r = silu(a)}))"));
}

TEST(Cleanup, PassesOnlyInvariantsIntoLoops) {
  EXPECT_TRUE(rewrites("pass-constants-in", "", R"(
    output y = loop(i64[] {3}, bool[] {1}, f32[] {1}, f32[] {2}, carried=1, results={types=[f32[]]},
      body={input i: i64[], a: f32[], k: f32[] output go = bool[] {1}, r = pow(add(a, k), k)}))",
                       R"(
    output y = loop(i64[] {3}, bool[] {1}, f32[] {1}, f32[] {2}, carried=1, results={types=[f32[]]},
      body={input i: i64[], a: f32[], k: f32[] s = add(a, 2) output go = bool[] {1}, r = mul(s, s)}))"));
}

TEST(Cleanup, DropsNeutralOperands) {
  EXPECT_TRUE(rewrites("drop-neutral-operand", "x: f32[N, 4]",
                       "output y = neg(div(sub(add(f32[4] {0}, mul(x, 1)), 0), 1))", "output y = neg(x)"));
  EXPECT_TRUE(spares("drop-neutral-operand", "x: f32[N, 4]",
                     "output a = sub(0, x), b = mul(x, 1.0000001), c = add(x, f32[4] {0, 0, 0, 1})"));
  EXPECT_TRUE(spares("drop-neutral-operand", "x: f32[N, 1]", "output y = mul(x, f32[4] {1})"));
}

TEST(Cleanup, ExpandsPowers) {
  EXPECT_TRUE(rewrites("expand-power", "x: f32[N, 4]",
                       "output a = pow(x, 2), b = pow(x, 3), c = pow(x, 0.5), d = pow(x, -0.5)",
                       "a = mul(x, x) c = sqrt(x) output a, b = mul(a, x), c, d = reciprocal(c)"));
  EXPECT_TRUE(
      spares("expand-power", "x: f32[N, 4]", "output a = pow(x, 2.5), b = pow(2, x), c = pow(x, f32[4] {2, 2, 2, 3})"));
}

TEST(Cleanup, TurnsBinariesWithANumberIntoUnaries) {
  EXPECT_TRUE(rewrites("binary-to-unary", "x: f32[N, 4]", "output a = max(0, x), b = div(1, x), c = prelu(x, 0.25)",
                       "output a = relu(x), b = reciprocal(x), c = leaky_relu(x, a=0.25)"));
  EXPECT_TRUE(spares("binary-to-unary", "i: i32[N], d: f64[N], x: f32[N]",
                     "output a = max(i, 0), b = max(d, 0.1), c = max(x, nan)"));
}

TEST(Cleanup, MergesClamps) {
  EXPECT_TRUE(rewrites("merge-clamps", "x: f32[N, 4]", "output y = min(max(x, 0), 6)", "output y = clamp(x, b=6)"));
  EXPECT_TRUE(
      rewrites("merge-clamps", "x: f32[N, 4]", "output y = min(max(x, 2), 1)", "output y = clamp(x, a=1, b=1)"));
  EXPECT_TRUE(spares("merge-clamps", "x: f32[N, 4]", "r = relu(x) output r, y = min(r, 6)"));
}

TEST(Cleanup, MergesCastsThatLoseNothing) {
  EXPECT_TRUE(rewrites("merge-casts", "i: i32[N], h: f16[N]",
                       "output a = cast(cast(i, to=i64)), b = cast(cast(h), to=f16)", "output a = cast(i), b = h"));
  EXPECT_TRUE(spares("merge-casts", "x: f32[N, 4], i: i8[N]",
                     "output a = cast(cast(x, to=f16)), b = cast(cast(x, to=i64)), c = cast(cast(i, to=u16))"));
}

TEST(Cleanup, SimplifiesSelections) {
  EXPECT_TRUE(rewrites("simplify-select", "x: f32[N, 4], c: bool[4]",
                       "output a = select(not(c), 1, x), b = select(bool[] {0}, x, 2)",
                       "output a = select(c, x, 1), b = expand(2, shape=[N, 4])"));
  EXPECT_TRUE(spares("simplify-select", "x: f32[N, 4]", "output y = select(bool[4] {1, 0, 1, 1}, x, 0)"));
}

TEST(Cleanup, DropsReductionsOfOneElement) {
  EXPECT_TRUE(
      rewrites("drop-empty-reduction", "x: f32[N, 1]", "output y = reduce(x, fn=mean, axes=[1])", "output y = x"));
  EXPECT_TRUE(spares("drop-empty-reduction", "x: f32[N, 1]", "output y = reduce(x, axes=[0, 1])"));
}

TEST(Cleanup, DelaysExpands) {
  EXPECT_TRUE(rewrites("delay-expand", "x: f32[N, 4], v: f32[4]", "output y = add(x, exp(expand(v, shape=[N, 4])))",
                       "output y = add(x, exp(v))"));
  EXPECT_TRUE(rewrites("delay-expand", "v: f32[4]", "output y = mul(expand(v, shape=[3, 4]), 2)",
                       "output y = expand(mul(v, 2), shape=[3, 4])"));
  EXPECT_TRUE(spares("delay-expand", "x: f32[N, 4], i: i32[1]", "output y = div(expand(i, shape=[N]), 0)"));
}

TEST(Cleanup, SharesExpandedWeights) {
  EXPECT_TRUE(rewrites("share-weights", "x: f32[N, 2, 4]",
                       "output y = matmul(x, expand(f32[4, 3] random, shape=[N, 4, 3]))",
                       "output y = matmul(x, f32[4, 3] random)"));
  EXPECT_TRUE(
      spares("share-weights", "x: f32[N, 2, 4]", "output y = matmul(x, expand(f32[1, 3] random, shape=[N, 4, 3]))"));
  EXPECT_TRUE(
      spares("share-weights", "x: f32[N, 4]", "output y = matmul(x, expand(f32[4, 3] random, shape=[N, 4, 3]))"));
}

}  // namespace
}  // namespace stretto
