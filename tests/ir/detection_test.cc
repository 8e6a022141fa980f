// The detection operators on cases that can be worked out by hand.
#include <gmock/gmock.h>

#include "ir/detection_geometry.h"
#include "ir/errors.h"
#include "ir/evaluate.h"

namespace stretto {
namespace {

using Floats = std::vector<float>;
using testing::FloatNear;
using testing::Pointwise;

Tensor floats(Ints shape, const Floats& values) { return Tensor::of(DType::kF32, std::move(shape), values); }

/// The score of each row that is kept of three boxes in a row, each of which overlaps the next by 3/5.
Floats kept_scores(const op::Suppression& rule) {
  const std::vector out = evaluate(
      op::MulticlassNms{{}, rule},
      std::vector{floats({1, 3, 4}, {0, 0, 4, 1, 1, 0, 5, 1, 2, 0, 6, 1}), floats({1, 1, 3}, {0.9F, 0.8F, 0.7F})});
  Floats scores;
  for (int64_t i = 0; i < out[2].to_vector<int64_t>()[0]; ++i) scores.push_back(out[0].to_vector<float>()[(6 * i) + 1]);
  return scores;
}

TEST(PriorBoxes, LieOnALatticeOfWholePixels) {
  // The step of 10 leaves 3 pixels between three places, which begin 3.5 before the cell's centre at 5.
  const op::PriorBoxes head{{1, 1}, {10, 10}, {{4, 2, 3, 2, 0}}, {1, 2, 3, 4}, {}, 0.5F, op::PriorClip::kOutward};
  const std::vector out = evaluate(head, {});
  EXPECT_THAT(out[0].to_vector<float>(), Pointwise(FloatNear(1e-7F), Floats{0, 0.65F, 0.35F, 0.85F}));
  EXPECT_EQ(out[1], floats({1, 4}, {1, 2, 3, 4}));
}

TEST(DecodeBoxes, CountsBothEndPixelsUnlessNormalized) {
  const std::vector in{floats({1, 1, 4}, {1, 0, 0, 0}), floats({1, 4}, {0, 0, 9, 9}), floats({4}, {0.5F, 1, 1, 1})};
  EXPECT_EQ(evaluate(op::DecodeBoxes{true}, in)[0], floats({1, 1, 4}, {4.5F, 0, 13.5F, 9}));
  EXPECT_EQ(evaluate(op::DecodeBoxes{false}, in)[0], floats({1, 1, 4}, {5, 0, 14, 9}));
}

TEST(MulticlassNms, ComparesWithKeptBoxesOnly) {
  EXPECT_EQ(kept_scores({.threshold = 0.5F}), (Floats{0.9F, 0.7F}));
  EXPECT_EQ(kept_scores({.threshold = 0.6F}), (Floats{0.9F, 0.8F, 0.7F}));
  EXPECT_EQ(kept_scores({.threshold = 0.6F, .eta = 0.5F}), Floats{0.9F});
  EXPECT_EQ(kept_scores({.threshold = 0.5F, .class_limit = 2}), Floats{0.9F});
  EXPECT_EQ(kept_scores({.threshold = 0.6F, .normalized = false}), (Floats{0.9F, 0.7F}));
}

TEST(MulticlassNms, LetsASuppressedBoxSuppressLessInTheMatrixForm) {
  EXPECT_THAT(kept_scores({.fn = op::SuppressionFn::kLinear}),
              Pointwise(FloatNear(1e-6F), Floats{0.9F, 0.7F * 2 / 3, 0.8F * 0.4F}));
}

TEST(MulticlassNms, RefusesCountsThatDoNotAddUp) {
  const std::vector in{Tensor::zeros(DType::kF32, {3, 1, 4}), Tensor::zeros(DType::kF32, {3, 1}),
                       Tensor::of(DType::kI32, {2}, Ints{2, 2})};
  EXPECT_TRUE(
      fails_with("have 4 boxes together, but there are scores for 3", [&] { evaluate(op::MulticlassNms{}, in); }));
}

TEST(Polygons, OverlapWhicheverWayTheyRunAndBend) {
  const Floats square{0, 0, 2, 0, 2, 2, 0, 2};
  const Floats diamond{1, 0, 0, 1, 1, 2, 2, 1};
  const Floats ell{2, 0, 2, 1, 1, 1, 1, 2, 0, 2, 0, 0};
  EXPECT_FLOAT_EQ(polygon_overlap(square, square), 1);
  EXPECT_FLOAT_EQ(polygon_overlap(square, diamond), 0.5F);
  EXPECT_FLOAT_EQ(polygon_overlap(diamond, ell), 1.5F / 3.5F);
  EXPECT_FLOAT_EQ(polygon_overlap(ell, diamond), 1.5F / 3.5F);
  EXPECT_EQ(polygon_overlap(square, Floats{0, 0, 1, 1, 2, 2, 1, 1}), 0);
}

}  // namespace
}  // namespace stretto
