// Rules that remove and merge copies.
#include "rewrites.h"

namespace stretto {
namespace {

TEST(Movement, DropsPlainCopies) {
  EXPECT_TRUE(rewrites("drop-plain-copy", "x: f32[N, 6]", R"(
    a = transpose(reshape(concat(x), shape=[N, 6]), order=[0, 1])
    b = pad(expand(a, shape=[N, 6]), before=[0, 0], after=[0, 0])
    output y = slice(b, starts=[0, 0], sizes=[N, 6], steps=[1, 1]))",
                       "output y = x"));
  EXPECT_TRUE(spares("drop-plain-copy", "x: f32[N, 6], s: f32[3, 3]", R"(
    output a = slice(x, starts=[0, 5], sizes=[N, 6], steps=[1, -1])
    output b = pad(x, before=[0, 1], after=[0, -1]), c = transpose(s, order=[1, 0]))"));
}

TEST(Movement, MergesReshapesAndExpands) {
  EXPECT_TRUE(rewrites("merge-reshapes", "x: f32[N, 6]", "output y = reshape(reshape(x, shape=[6*N]), shape=[N, 2, 3])",
                       "output y = reshape(x, shape=[N, 2, 3])"));
  EXPECT_TRUE(rewrites("merge-expands", "x: f32[N, 6]",
                       "output y = expand(expand(x, shape=[2, N, 6]), shape=[3, 2, N, 6])",
                       "output y = expand(x, shape=[3, 2, N, 6])"));
}

TEST(Movement, MergesTransposes) {
  EXPECT_TRUE(rewrites("merge-transposes", "x: f32[A, B, C]",
                       "t = transpose(x, order=[1, 2, 0]) output t, y = transpose(t, order=[0, 2, 1])",
                       "output t = transpose(x, order=[1, 2, 0]), y = transpose(x, order=[1, 0, 2])"));
}

TEST(Movement, MergesSlices) {
  EXPECT_TRUE(rewrites("merge-slices", "x: f32[N, 6]", R"(
    r = slice(x, starts=[0, 5], sizes=[N, 6], steps=[1, -1])
    output y = slice(r, starts=[0, 1], sizes=[N, 2], steps=[1, 2]))",
                       "output y = slice(x, starts=[0, 4], sizes=[N, 2], steps=[1, -2])"));
}

TEST(Movement, MergesPads) {
  EXPECT_TRUE(rewrites("merge-pads", "x: f32[N]",
                       "output y = pad(pad(x, 7, before=[1], after=[0]), 7, before=[2], after=[3])",
                       "output y = pad(x, 7, before=[3], after=[3])"));
  EXPECT_TRUE(
      spares("merge-pads", "x: f32[N]", "output y = pad(pad(x, 7, before=[1], after=[0]), before=[2], after=[3])"));
  EXPECT_TRUE(
      spares("merge-pads", "x: f32[N]", "output y = pad(pad(x, before=[-1], after=[0]), before=[2], after=[0])"));
}

TEST(Movement, MergesConcats) {
  EXPECT_TRUE(rewrites("merge-concats", "x: f32[N, 6], e: f32[N, 0]",
                       "output y = concat(e, concat(x, neg(x), axis=1), x, axis=1)",
                       "output y = concat(x, neg(x), x, axis=1)"));
  EXPECT_TRUE(spares("merge-concats", "x: f32[N, 6]", "rows = concat(x, x) output y = concat(rows, rows, axis=1)"));
}

TEST(Movement, RejoinsSlices) {
  EXPECT_TRUE(rewrites("rejoin-slices", "x: f32[N, 6]", R"(
    a = slice(x, starts=[0, 1], sizes=[N, 1], steps=[1, 1])
    b = slice(x, starts=[0, 2], sizes=[N, 2], steps=[1, 1])
    c = slice(x, starts=[0, 4], sizes=[N, 1], steps=[1, 1])
    output y = concat(a, b, c, axis=1))",
                       "output y = slice(x, starts=[0, 1], sizes=[N, 4], steps=[1, 1])"));
  EXPECT_TRUE(spares("rejoin-slices", "x: f32[N, 6], z: f32[N, 6]", R"(
    a = slice(x, starts=[0, 0], sizes=[N, 3], steps=[1, 1])
    b = slice(x, starts=[0, 3], sizes=[N, 3], steps=[1, 1])
    c = slice(z, starts=[0, 3], sizes=[N, 3], steps=[1, 1])
    output swapped = concat(b, a, axis=1), mixed = concat(a, c, axis=1))"));
}

TEST(Movement, SlicesOnePartOfAConcat) {
  EXPECT_TRUE(rewrites("slice-one-part", "a: f32[N], b: f32[4]",
                       "output y = slice(concat(a, b), starts=[N + 1], sizes=[3], steps=[1])",
                       "output y = slice(b, starts=[1], sizes=[3], steps=[1])"));
  EXPECT_TRUE(spares("slice-one-part", "a: f32[N], b: f32[4]",
                     "output y = slice(concat(a, b), starts=[1], sizes=[3], steps=[1])"));
}

TEST(Movement, TurnsAGatherOfOneIndexIntoASlice) {
  EXPECT_TRUE(rewrites("gather-to-slice", "x: f32[N, 6]", "output y = gather(x, i64[] {-1})",
                       "output y = reshape(slice(x, starts=[N - 1, 0], sizes=[1, 6], steps=[1, 1]), shape=[6])"));
  EXPECT_TRUE(spares("gather-to-slice", "x: f32[N, 6]", "output y = gather(x, i64[2] {0, 2}, axis=1)"));
  EXPECT_TRUE(spares("gather-to-slice", "x: f32[N, 6]", "output y = gather(x, i64[] {6}, axis=1)"));
}

TEST(Movement, TurnsATransposeOfUnitAxesIntoAReshape) {
  EXPECT_TRUE(rewrites("merge-rearrangements", "x: f32[N, 1, 1, C]", "output y = transpose(x, order=[0, 3, 1, 2])",
                       "output y = reshape(x, shape=[N, C, 1, 1])"));
  EXPECT_TRUE(spares("merge-rearrangements", "x: f32[N, 1, W, C]", "output y = transpose(x, order=[0, 3, 1, 2])"));
}

TEST(Movement, CancelsTransposesAcrossReshapes) {
  EXPECT_TRUE(rewrites("merge-rearrangements", "x: f32[N, H, W, 6]", R"(
    flat = reshape(transpose(x, order=[0, 3, 1, 2]), shape=[N, 2, 3, H*W])
    output y = transpose(flat, order=[0, 3, 1, 2]))",
                       "output y = reshape(x, shape=[N, H*W, 2, 3])"));
  EXPECT_TRUE(spares("merge-rearrangements", "x: f32[2, 3]",
                     "output y = transpose(reshape(transpose(x, order=[1, 0]), shape=[2, 3]), order=[1, 0])"));
}

TEST(Movement, ShufflesChannelsWithOneTranspose) {
  EXPECT_TRUE(rewrites("merge-rearrangements", "x: f32[N, H, W, 6]", R"(
    split = reshape(transpose(x, order=[0, 3, 1, 2]), shape=[N, 2, 3, H, W])
    mixed = reshape(transpose(split, order=[0, 2, 1, 3, 4]), shape=[N, 6, H, W])
    output y = transpose(mixed, order=[0, 2, 3, 1]))",
                       R"(
    output y = reshape(transpose(reshape(x, shape=[H*N*W, 2, 3]), order=[0, 2, 1]), shape=[N, H, W, 6]))"));
}

}  // namespace
}  // namespace stretto
