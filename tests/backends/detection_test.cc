// Priors, box decoding and suppression by class.
#include "backends/harness.h"
#include "backends/special_values.h"
#include "ir/detection_geometry.h"
#include "ir/detection_text.h"
#include "runtime/profile.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

constexpr Tolerance kDecoded{.of_itself = 1e-6, .absolute = 4e-6};

/// Mostly the right way round, and on a lattice if `coarse`, so that many overlaps equal a threshold or are 0/0.
Tensor random_boxes(Random& random, const Ints& shape, bool coarse) {
  Floats values = random.tensor(coarse ? DType::kI32 : DType::kF32, shape, -1, random.pick({3, 9})).to_vector<float>();
  for (size_t i = 0; i < values.size(); ++i) values[i] += i % 4 >= 2 ? values[i - 2] : 0;
  return with_special_values(random, floats(shape, values), coarse ? random.pick({0.0, 0.02}) : 0);
}

Tensor random_scores(Random& random, const Ints& shape, bool coarse) {
  if (!coarse) return random.floats(shape, -0.2, 1);
  return with_special_values(random, floats(shape, random.tensor(DType::kI32, shape, -2, 6).to_vector<float>()), 0.05);
}

op::ScoreFilter random_filter(Random& random) {
  return {random.pick({0.0F, 0.3F, 0.9F, -1.0F}), random.between(-1, 3), random.chance(0.5)};
}

op::Suppression random_suppression(Random& random, op::SuppressionFn fn) {
  return {fn,
          random.pick({0.0F, 0.25F, 0.5F, 0.75F, 1.0F, -1.0F}),
          random.pick({1.0F, 0.9F}),
          random.pick({0.5F, 2.0F}),
          random.pick<int64_t>({-1, random.size(9), random.size(400)}),
          random.pick<int64_t>({-1, random.size(9), random.size(400)}),
          random.chance(0.5)};
}

Ints score_shape(const op::ScoreFilter& filter, int64_t images, int64_t classes, int64_t boxes) {
  return filter.classes_last ? Ints{images, boxes, classes} : Ints{images, classes, boxes};
}

op::PriorBoxes random_head(Random& random) {
  op::PriorBoxes head{{random.size(7), random.size(7)}, {90, 130}, {}, {0.1F, 0.2F, 0.3F, 0.4F}};
  for (int64_t i = random.between(1, 4); i > 0; --i)
    head.priors.push_back({static_cast<float>(9 * i), 31, i, 0, i - 1});
  if (random.chance(0.5)) head.steps = {13, 17};
  head.clip = random.pick({op::PriorClip::kNone, op::PriorClip::kOutward, op::PriorClip::kAll});
  return head;
}

TEST(PriorBoxes, CoverAnyMap) {
  for_each_seed(10, [](Random& random) { check(random_head(random), {}); });
}

TEST(DecodeBoxes, BroadcastsPriorsAndVariances) {
  for_each_seed(60, [](Random& random) {
    const Ints shape{random.size(4), random.size(random.pick({40, 3000})), 4};
    const auto table = [&] { return random.pick<Ints>({{4}, {shape[1], 4}, {shape[0], 1, 4}, shape}); };
    check(op::DecodeBoxes{random.chance(0.5)},
          {random.floats(shape), random.floats(table()), random.maybe_floats(table())}, kDecoded);
  });
}

TEST(MulticlassNms, SelectsTheSameBoxesAsTheReference) {
  for_each_seed(300, [](Random& random) {
    const auto fn = random.pick({op::SuppressionFn::kGreedy, op::SuppressionFn::kGreedy, op::SuppressionFn::kLinear});
    const op::MulticlassNms nms{random_filter(random), random_suppression(random, fn)};
    const int64_t images = random.size(3);
    const int64_t boxes = random.size(random.pick({20, 300}));
    check(nms, {random_boxes(random, {images, boxes, 4}, random.chance(0.5)),
                random_scores(random, score_shape(nms.filter, images, random.size(5), boxes), random.chance(0.5)),
                random.chance(0.3) ? random.tensor(DType::kI32, {images, boxes}, 0, 999) : Tensor()});
  });
}

TEST(MulticlassNms, DecaysScoresByAGaussian) {
  for_each_seed(40, [](Random& random) {
    const op::MulticlassNms nms{random_filter(random), random_suppression(random, op::SuppressionFn::kGaussian)};
    const int64_t boxes = random.size(60);
    check(nms,
          {random_boxes(random, {2, boxes, 4}, false),
           random_scores(random, score_shape(nms.filter, 2, 3, boxes), false)},
          kDecoded);
  });
}

TEST(MulticlassNms, TakesBoxesForEachClass) {
  for_each_seed(80, [](Random& random) {
    Ints lengths(random.size(4));
    int64_t boxes = 0;
    for (int64_t& length : lengths) boxes += length = random.size(50);
    const int64_t classes = random.size(5);
    check(op::MulticlassNms{random_filter(random), random_suppression(random, op::SuppressionFn::kGreedy)},
          {random_boxes(random, {boxes, classes, 4}, true), random_scores(random, {boxes, classes}, random.chance(0.5)),
           Tensor::of(DType::kI32, {std::ssize(lengths)}, lengths)});
  });
  Random random(0);
  check_refused(op::MulticlassNms{},
                {random.floats({3, 2, 4}), random.floats({3, 2}), Tensor::of(DType::kI32, {2}, Ints{5, -2})},
                "an image has -2 boxes");
}

TEST(MulticlassNms, SearchesLongInputsInPieces) {
  Random random(1);
  for (const bool classes_last : {false, true}) {
    const op::MulticlassNms nms{{0.97F, 5, classes_last}, {.threshold = 0.4F, .image_limit = 700}};
    check(nms, {random_boxes(random, {2, 700, 4}, false), random.floats(score_shape(nms.filter, 2, 81, 700), 0, 1)});
  }
}

TEST(DetectionOutput, TakesHeadsOrTables) {
  for_each_seed(80, [](Random& random) {
    op::DetectionOutput fused{
        random_filter(random), random_suppression(random, op::SuppressionFn::kGreedy), {}, random.chance(0.5)};
    fused.suppression.threshold = 0.45F;
    fused.suppression.normalized = true;
    for (int64_t i = random.between(0, 3); i > 0; --i) fused.heads.push_back(random_head(random));
    const int64_t priors = fused.heads.empty() ? random.size(200) : count_priors(fused.heads).value();
    const bool chosen = priors > 0 && random.chance(0.3);
    const Ints boxes{random.size(2), chosen ? random.size(50) : priors};
    std::vector inputs{random.floats({boxes[0], boxes[1], 4}),
                       random_scores(random, score_shape(fused.filter, boxes[0], 3, boxes[1]), false),
                       chosen ? random.tensor(DType::kI32, boxes, 0, static_cast<double>(priors)) : Tensor()};
    if (fused.heads.empty()) {
      inputs.push_back(random_boxes(random, {priors, 4}, false));
      inputs.push_back(random.maybe_floats(random.pick<Ints>({{4}, {priors, 4}})));
    }
    check(fused, inputs, kDecoded);
  });
  Random random(0);
  check_refused(op::DetectionOutput{{-2}},
                {random.floats({1, 1, 4}), random.floats({1, 1, 1}), Tensor::of(DType::kI32, {1, 1}, Ints{3}),
                 random.floats({3, 4})},
                "index 3 is out of range");
}

TEST(DetectionOutput, GivesTheBitsOfTheSeparateNodes) {
  Random random(2);
  for (int heads = 1; heads <= 7; ++heads) {
    const SsdText ssd{heads};
    const int64_t boxes = int64_t{10} * ((4 * heads) + (heads * (heads - 1) / 2));
    const std::vector inputs{random.floats({2, 4, 5}), random.floats({2, boxes, 4}), random.floats({2, boxes, 3})};
    const std::vector separate = Runner("input " + ssd.inputs() + '\n' + ssd.unfused())(inputs);
    EXPECT_GT(separate[2].to_vector<int64_t>()[1], 5);
    EXPECT_EQ(Runner("input " + ssd.inputs() + '\n' + ssd.fused())(inputs), separate) << heads << " heads";
  }
}

TEST(PriorBoxes, AreMadeWithThePlanHoweverMany) {
  Runner run("input map: f32[H, W]\n" + SsdText{3}.priors() + "output y = priors");
  Profile profile;
  EXPECT_GT(run({Tensor::zeros(DType::kF32, {150, 150})}, &profile)[0].byte_size(), 1 << 21);
  EXPECT_TRUE(profile.entries().empty());
}

TEST(FindCandidates, PutsThemFirst) {
  for_each_seed(50, [](Random& random) {
    const op::ScoreFilter filter = random_filter(random);
    const Ints shape = score_shape(filter, random.size(3), random.size(4), random.size(random.pick({20, 2000})));
    check(op::FindCandidates{filter}, {random_scores(random, shape, random.chance(0.3))});
  });
}

}  // namespace
}  // namespace stretto::test
