// The fusion of a detector's post-processing.
#include "ir/detection_text.h"
#include "rewrites.h"

namespace stretto {
namespace {

using test::SsdText;

constexpr const char* kFusion = "fuse-detection-output";

TEST(Detection, FusesAnyNumberOfHeads) {
  for (int heads = 1; heads <= 7; ++heads) {
    const SsdText ssd{heads};
    EXPECT_TRUE(rewrites(kFusion, ssd.inputs(), ssd.unfused(), ssd.fused(), 0)) << heads << " heads";
  }
}

TEST(Detection, FusesWhenThePriorsAreAlsoAnOutput) {
  const SsdText ssd{2};
  const std::string priors =
      fmt::format("p0, v0 = prior_boxes({})\np1, v1 = prior_boxes({})\npriors = concat(p0, p1)\n", SsdText::head(0),
                  SsdText::head(1));
  EXPECT_TRUE(rewrites(kFusion, ssd.inputs(), ssd.unfused() + "output anchors = priors",
                       priors + ssd.fused() + "output anchors = priors", 0));
}

TEST(Detection, FusesWithPriorsOfAnyOrigin) {
  const std::string inputs = "d: f32[N, M, 4], s: f32[N, 3, M], p: f32[M, 4], v: f32[M, 4], w: f32[4]";
  for (const std::string variances : {"", ", v", ", w"}) {
    EXPECT_TRUE(rewrites(kFusion, inputs,
                         SsdText::outputs("multiclass_nms(decode_boxes(d, p" + variances + ", normalized=0), s)"),
                         SsdText::outputs("detection_output(d, s, _, p" + variances + ", normalized=0)"), 0));
  }
}

TEST(Detection, KeepsTheOrderOfVariancesThatAreNotTheHeads) {
  const SsdText ssd{2};
  const std::string tables =
      fmt::format("p0, v0 = prior_boxes({})\np1, v1 = prior_boxes({})\n", SsdText::head(0), SsdText::head(1));
  EXPECT_TRUE(rewrites(
      kFusion, ssd.inputs(),
      tables +
          SsdText::outputs(
              "multiclass_nms(decode_boxes(deltas, concat(p0, p1), concat(v1, v0)), scores, filter={classes_last=1})"),
      tables + SsdText::outputs(
                   "detection_output(deltas, scores, _, concat(p0, p1), concat(v1, v0), filter={classes_last=1})"),
      0));
}

TEST(Detection, SparesBoxesThatAreAllNeededOrShareAPrior) {
  const SsdText ssd;
  EXPECT_TRUE(spares(kFusion, ssd.inputs(), ssd.unfused() + "output all = boxes"));
  EXPECT_TRUE(spares(kFusion, "d: f32[N, M, 4], s: f32[N, 3, M], p: f32[N, 1, 4]",
                     SsdText::outputs("multiclass_nms(decode_boxes(d, p), s)")));
}

TEST(Detection, ReadsScoresAsTheyLie) {
  EXPECT_TRUE(rewrites("transpose-in-suppression", "b: f32[N, M, 4], s: f32[N, M, 3]",
                       SsdText::outputs("multiclass_nms(b, transpose(s, order=[0, 2, 1]))"),
                       SsdText::outputs("multiclass_nms(b, s, filter={classes_last=1})"), 0));
}

}  // namespace
}  // namespace stretto
