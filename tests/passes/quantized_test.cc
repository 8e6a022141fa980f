// Rules that let quantised models run on integers.
#include "rewrites.h"

namespace stretto {
namespace {

// One step of a result that spans its range.
constexpr double kStep = 1e-2;

TEST(Quantized, RunsAChannelsFirstLayerOnBytes) {
  EXPECT_TRUE(rewrites("fuse-quantize", "x: f32[N, 4, W]", R"(
    a = dequantize(quantize(x, 0.04, u8[] {100}), f32[] {0.04}, u8[] {100})
    w = dequantize(i8[2, 4, 1] {1, -2, 3, 4, 50, 6, -70, 8}, f32[2, 1, 1] {0.1, 0.01})
    c = transpose(conv(transpose(a, order=[0, 2, 1]), w, window={kernel=[1]}), order=[0, 2, 1])
    n = relu(add(mul(c, f32[2, 1] {2, -1}), f32[2, 1] random))
    output y = quantize(n, 0.03))",
                       R"(
    a = transpose(quantize(x, 0.04, u8[] {100}), order=[0, 2, 1])
    c = quantized(a, i8[2, 4, 1] random, f32[2] random, f32[] {0.04}, u8[] {100}, f32[2, 1, 1] random, _, _, _, f32[] {0.03},
                  op=conv(window={kernel=[1]}, activation=relu), operands=3, to=u8)
    output y = transpose(c, order=[0, 2, 1]))",
                       kStep));
}

TEST(Quantized, TakesAResidualAndScalesForEachRow) {
  EXPECT_TRUE(rewrites("fuse-quantized-product", "x: u8[N, 2], s: f32[N, 1]", R"(
    w = dequantize(i8[2, 2] {1, -2, 3, 4}, f32[2] {0.1, 0.2})
    output y = add(matmul(dequantize(x, s), w), dequantize(x, f32[] {0.5})))",
                       R"(
    output y = quantized(x, i8[2, 2] random, _, x, s, _, f32[2] random, _, _, _, f32[] {0.5}, op=matmul, operands=4))"));
}

TEST(Quantized, LeavesScalesAlongTheDepthToFloats) {
  EXPECT_TRUE(rewrites("fuse-quantized-product", "x: u8[N, 2]", R"(
    output y = matmul(dequantize(x, f32[2] {1, 2}), dequantize(i8[2, 2] {1, -2, 3, 4}, f32[] {0.1})))",
                       R"(
    output y = quantized(dequantize(x, f32[2] random), i8[2, 2] random, _, _, f32[] {0.1}, op=matmul, operands=2))"));
  EXPECT_TRUE(rewrites("fold-dequantize", "x: f32[N, 2]",
                       "output y = matmul(x, dequantize(i8[2, 2] {1, -2, 3, 4}, f32[2, 1] {0.1, 0.2}))",
                       "output y = matmul(x, f32[2, 2] random)"));
}

TEST(Quantized, KeepsWeightsInBlocks) {
  EXPECT_TRUE(rewrites("fuse-quantized-product", "x: f32[N, 4]", R"(
    w = dequantize(i8[2, 2, 2] {1, -2, 3, 4, 5, 6, -7, 0}, f32[2, 2, 1] {1, 2, 3, 4})
    output y = matmul(x, reshape(w, shape=[2, 4]), transpose_b=true))",
                       R"(
    output y = quantized(x, i8[2, 4] random, _, _, f32[2, 2] random, op=matmul(transpose_b=true), operands=2, block=2))"));
  EXPECT_TRUE(
      rewrites("fuse-quantized-product", "x: f32[N, 4]", R"(
    w = dequantize(i8[2, 2, 2] {1, -2, 3, 4, 5, 6, -7, 0}, f32[2, 1, 2] {1, 2, 3, 4})
    output y = matmul(x, reshape(w, shape=[4, 2])))",
               "output y = quantized(x, i8[4, 2] random, _, _, f32[2, 2] random, op=matmul, operands=2, block=2)"));
}

TEST(Quantized, ScalesAnExactProduct) {
  EXPECT_TRUE(rewrites(
      "scale-exact-product", "x: u8[N, 2], s: f32[], z: u8[]", R"(
    p = quantized(x, i8[2, 2] {1, -2, 3, 4}, _, z, op=matmul, operands=2, to=i32)
    output y = add(mul(cast(p, to=f32), mul(s, f32[2] {0.1, 0.2})), f32[2] random))",
      "output y = quantized(x, i8[2, 2] random, f32[2] random, s, z, f32[1, 2] random, op=matmul, operands=3)"));
  EXPECT_TRUE(spares("scale-exact-product", "x: u8[2, 2]", R"(
    p = quantized(x, i8[2, 2] {1, -2, 3, 4}, op=matmul, operands=2, to=i32)
    output y = mul(cast(p, to=f32), f32[2, 1] {0.1, 0.2}))"));
}

TEST(Quantized, LooksUpRowsBeforeDequantising) {
  EXPECT_TRUE(rewrites("gather-before-dequantize", "i: i64[N, W]",
                       "output y = gather(dequantize(i8[2, 2] {1, -2, 3, 4}, f32[2, 1] {1, 2}), i)",
                       "output y = dequantize(gather(i8[2, 2] random, i), gather(f32[2, 1] random, i))"));
}

TEST(Quantized, DropsOnlyRequantisationToTheSameGrid) {
  EXPECT_TRUE(rewrites("drop-requantization", "x: u8[N, 4]",
                       "output y = quantize(reshape(dequantize(x, f32[] {0.5}), shape=[N, 2, 2]), 0.5)",
                       "output y = reshape(x, shape=[N, 2, 2])"));
  EXPECT_TRUE(spares("drop-requantization", "x: u8[N]", "output y = quantize(dequantize(x, f32[] {0.5}), 0.25)"));
  EXPECT_TRUE(spares("drop-requantization", "x: u8[N]", "output y = quantize(dequantize(x, f32[] {0}), 0)"));
  EXPECT_TRUE(spares("drop-requantization", "x: u8[N]", "output y = quantize(dequantize(x, f32[] {1}), 1, to=i8)"));
}

TEST(Quantized, JoinsAndPadsBytes) {
  EXPECT_TRUE(rewrites("quantize-earlier", "a: u8[N, 2], b: u8[N, 3]", R"(
    output y = quantize(concat(dequantize(a, f32[] {0.5}), dequantize(b, f32[] {2}), axis=1), 0.5))",
                       R"(
    r = quantized(b, f32[] {2}, _, f32[] {0.5}, op=chain(steps=[{op=identity, operands=[0]}]), to=u8)
    output y = concat(a, r, axis=1))"));
  EXPECT_TRUE(rewrites("move-bytes", "x: u8[N]",
                       "output y = pad(dequantize(x, f32[] {2}, u8[] {3}), before=[1], after=[2])",
                       "output y = dequantize(pad(x, u8[] {3}, before=[1], after=[2]), f32[] {2}, u8[] {3})"));
}

TEST(Quantized, PoolsAndAddsBytes) {
  EXPECT_TRUE(rewrites("fuse-dequantize", "x: u8[N, 4, 2], r: f32[N, 3, 2]", R"(
    p = quantize(pool(dequantize(x, f32[] {2}), window={kernel=[2]}), 2)
    output y = add(dequantize(p, f32[] {2}), r))",
                       R"(
    p = quantized(x, f32[] {2}, _, f32[] {2}, op=pool(window={kernel=[2]}), to=u8)
    output y = quantized(p, r, f32[] {2}, op=chain(steps=[{op=add, operands=[0, 1]}]), operands=2))"));
  EXPECT_TRUE(rewrites("pool-bytes", "x: i8[N, 4, 2]", "output y = pool(x, window={kernel=[2]})",
                       "output y = quantized(x, f32[] {1}, _, f32[] {1}, op=pool(window={kernel=[2]}), to=i8)"));
}

TEST(Quantized, FoldsWeightsThatARewriteMadeConstant) {
  EXPECT_TRUE(keeps_meaning(R"(
    input x: f32[N, 3, 2], q: i8[2, 2, 1]
    w = select(bool[] {1}, i8[2, 2, 1] {1, -2, 3, 4}, q)
    output y = conv(x, dequantize(w, f32[] {0.5}), window={kernel=[1]}))"));
}

TEST(Quantized, SparesParametersAndWeightsOfFreeSizes) {
  EXPECT_TRUE(spares("gather-before-dequantize", "i: i64[N], s: f32[K, 1]",
                     "output y = gather(dequantize(i8[2, 2] {1, -2, 3, 4}, s), i)"));
  EXPECT_TRUE(spares("fuse-quantized-product", "x: f32[2, K]",
                     "output y = matmul(x, reshape(dequantize(i8[2, 3, 3] {1}, f32[2, 1, 3] random), shape=[K, 3]))"));
}

}  // namespace
}  // namespace stretto
