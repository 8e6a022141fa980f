// The rule that computes 16-bit models in float32.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Halves, CastsOnlyAtTheEnds) {
  EXPECT_TRUE(rewrites("widen-halves", "x: f16[N, 4]",
                       "output y = exp(reshape(tanh(matmul(x, f16[4, 4] random)), shape=[4*N]))", R"(
    output y = cast(exp(reshape(matmul(cast(x), f32[4, 4] random, activation=tanh), shape=[4*N])), to=f16))",
                       4e-3));
  EXPECT_TRUE(rewrites("widen-halves", "x: bf16[N]", "a = tanh(x) output a, b = cast(exp(a))",
                       "a = tanh(cast(x)) output a = cast(a, to=bf16), b = exp(a)", 2e-2));
}

TEST(Halves, KeepsTheRoundingThatAModelAsksFor) {
  EXPECT_TRUE(rewrites("widen-halves", "x: f32[N, 4]", "output y = cast(neg(cast(x, to=f16)))",
                       "output y = neg(cast(cast(x, to=f16)))", 0));
  EXPECT_TRUE(rewrites("widen-halves", "x: f16[N, 4]", "output y = cast(mul(x, 3), to=i32)",
                       "output y = cast(cast(mul(cast(x), 3), to=f16), to=i32)", 0));
}

TEST(Halves, LeavesTablesAndCopiesNarrow) {
  EXPECT_TRUE(rewrites("widen-halves", "i: i64[N]", "output y = neg(gather(f16[9, 4] random, i))",
                       "output y = cast(neg(cast(gather(f16[9, 4] random, i))), to=f16)", 0));
  EXPECT_TRUE(spares("widen-halves", "x: f16[N, 4]", "output y = concat(x, x)"));
}

TEST(Halves, RecognisesFormulasWithRoundedConstants) {
  EXPECT_TRUE(rewrites("fuse-gelu", "x: f16[N, 4]", "output y = mul(mul(x, add(erf(div(x, 1.4142135)), 1)), 0.5)",
                       "output y = cast(gelu(cast(x)), to=f16)", 2e-3));
}

}  // namespace
}  // namespace stretto
