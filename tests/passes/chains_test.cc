// The rule that joins elementwise nodes.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Chains, JoinsValuesWithSeveralUsersInside) {
  EXPECT_TRUE(rewrites("fuse-chains", "x: f32[N, 4]", "a = mul(x, 2) output y = sub(tanh(a), a)", R"(
    output y = chain(x, 2, steps=[{op=mul, operands=[0, 1]}, {op=tanh, operands=[2]},
                                  {op=sub, operands=[3, 2]}]))"));
}

TEST(Chains, ComputesNothingTwice) {
  EXPECT_TRUE(spares("fuse-chains", "x: f32[N, 4]", "a = exp(x) output a, y = neg(a)"));
  EXPECT_TRUE(spares("fuse-chains", "x: f32[N, 4]", "a = exp(x) output y = neg(a), z = abs(a)"));
}

TEST(Chains, LeavesSmallOperandsOut) {
  EXPECT_TRUE(spares("fuse-chains", "x: f32[N, 4], s: f32[N, 1]", "output y = mul(x, exp(s))"));
}

TEST(Chains, LeavesOutWhatAPlanComputesOnce) {
  EXPECT_TRUE(spares("fuse-chains", "x: f32[N]", "output y = add(x, sin(cast(iota(count=N))))"));
}

TEST(Chains, TakesOnlyFloat32) {
  EXPECT_TRUE(spares("fuse-chains", "x: f64[N], i: i32[N]", "output a = neg(abs(x)), b = neg(abs(i))"));
}

}  // namespace
}  // namespace stretto
