// The evaluator against values that ONNX, TensorFlow and PyTorch publish or compute.
#include "ir/evaluate.h"

#include <gmock/gmock.h>

#include "base/interrupt.h"

namespace stretto {
namespace {

using op::Coordinates;
using op::Interpolation;
using Floats = std::vector<float>;

Tensor floats(Ints shape, const Floats& values) { return Tensor::of(DType::kF32, std::move(shape), values); }

std::vector<Tensor> run(const Op& op, const std::vector<Tensor>& inputs) { return evaluate(op, inputs); }

void expect_near(const Tensor& actual, const Floats& expected, float tolerance = 1e-6F) {
  EXPECT_THAT(actual.to_vector<float>(), testing::Pointwise(testing::FloatNear(tolerance), expected));
}

TEST(EvaluateResize, PlacesPixelsByTheCoordinateMode) {
  const auto widened = [](Coordinates mode) {
    return run(op::Resize{{4}, Interpolation::kLinear, mode}, {floats({2}, {0, 1})})[0];
  };
  expect_near(widened(Coordinates::kHalfPixel), {0, 0.25, 0.75, 1});
  expect_near(widened(Coordinates::kAsymmetric), {0, 0.5, 1, 1});
  expect_near(widened(Coordinates::kAlignCorners), {0, 1.0F / 3, 2.0F / 3, 1});
}

TEST(EvaluateResize, CanBeStoppedWithinOneElement) {
  constexpr int64_t kRank = 60;  // With two taps along each axis.
  const std::vector inputs{floats(Ints(kRank, 1), {1}), floats({kRank}, Floats(kRank, 1.5F))};
  const Deadline deadline(1, "the test");
  EXPECT_THROW(run(op::Resize{Shape(kRank, 1), Interpolation::kLinear}, inputs), Interrupted);
}

TEST(EvaluateResize, RoundsTiesByTheRoundingMode) {
  const auto doubled = [](op::Rounding rounding) {
    return run(op::Resize{{6}, Interpolation::kNearest, Coordinates::kAsymmetric, rounding},
               {floats({3}, {0, 1, 2})})[0];
  };
  expect_near(doubled(op::Rounding::kHalfDown), {0, 0, 1, 1, 2, 2});
  expect_near(doubled(op::Rounding::kHalfUp), {0, 1, 1, 2, 2, 2});
}

TEST(EvaluateResize, SeesATieThroughAnInexactScale) {
  // Pixel 2 of 16 lies at 6.5 of 52, which float32 makes 6.4999995.
  const op::Resize resize{{16}, Interpolation::kNearest, Coordinates::kAsymmetric, op::Rounding::kHalfUp};
  EXPECT_EQ(run(resize, {Tensor::of(DType::kI64, {52}, iota(0, 52))})[0].to_vector<int64_t>()[2], 7);
}

TEST(EvaluateResize, AntialiasesAsPyTorchDoes) {
  const op::Resize resize{.sizes = {3},
                          .interpolation = Interpolation::kCubic,
                          .cubic_a = -0.5F,
                          .exclude_outside = true,
                          .antialias = true};
  expect_near(run(resize, {floats({7}, {1, 4, 2, 8, 5, 7, 3})})[0], {2.379032F, 5.656898F, 5.213710F}, 1e-5F);
}

TEST(EvaluateGridSample, TreatsTheBorderAsPyTorchDoes) {
  const auto sampled = [](op::Border border) {
    return run(
        op::GridSample{Interpolation::kCubic, border},
        {floats({1, 2, 3, 1}, {1, 4, 2, 8, 5, 7}), floats({1, 1, 3, 2}, {-1.2F, 0.1F, 0.3F, -0.4F, 2.5F, 1.1F})})[0];
  };
  expect_near(sampled(op::Border::kZeros), {1.113440F, 4.056760F, 0.000000F}, 1e-5F);
  expect_near(sampled(op::Border::kEdge), {5.300127F, 3.595999F, 7.359998F}, 1e-5F);
  expect_near(sampled(op::Border::kReflect), {5.364639F, 3.595999F, 8.240000F}, 1e-5F);
}

TEST(EvaluateRoiAlign, AveragesAsTorchvisionDoes) {
  const Tensor x = floats({1, 2, 3, 1}, {1, 4, 2, 8, 5, 7});
  const Tensor image = Tensor::of(DType::kI64, {1}, Ints{0});
  expect_near(run(op::RoiAlign{.width = 2}, {x, floats({1, 4}, {-2, 0.2F, 3.1F, 1.9F}), image})[0],
              {1.616667F, 4.690834F}, 1e-5F);
}

TEST(EvaluateRecurrent, MatchesTheLstmExampleOfOnnx) {
  const op::Recurrent lstm{.activations = {{op::UnaryFn::kSigmoid}, {op::UnaryFn::kTanh}, {op::UnaryFn::kTanh}}};
  const std::vector<Tensor> outputs = run(
      lstm,
      {floats({1, 3, 2}, {1, 2, 3, 4, 5, 6}), floats({1, 4, 2}, Floats(8, 0.1F)), floats({1, 4, 1}, Floats(4, 0.1F))});
  expect_near(outputs[1], {0.09524119F, 0.25606444F, 0.40323774F});
}

// Three clusters, from TensorFlow's tests of non_max_suppression.
std::vector<Tensor> clusters() {
  return {floats({1, 6, 4},
                 {0, 0, 1, 1, 0, 0.1F, 1, 1.1F, 0, -0.1F, 1, 0.9F, 0, 10, 1, 11, 0, 10.1F, 1, 11.1F, 0, 100, 1, 101}),
          floats({1, 1, 6}, {0.9F, 0.75F, 0.6F, 0.95F, 0.5F, 0.3F}), floats({}, {0.5F}), floats({}, {0})};
}

TEST(EvaluateNms, KeepsTheBestOfEachCluster) {
  const std::vector<Tensor> outputs = run(op::Nms{4}, clusters());
  EXPECT_EQ(outputs[0].to_vector<int64_t>(), (Ints{0, 0, 3, 0, 0, 0, 0, 0, 5, 0, 0, 0}));
  expect_near(outputs[1], {0.95F, 0.9F, 0.3F, 0});
  EXPECT_EQ(outputs[2].to_vector<int64_t>(), Ints{3});
}

TEST(EvaluateNms, DecaysScoresAsTensorFlowDoes) {
  std::vector<Tensor> inputs = clusters();
  inputs.push_back(floats({}, {0.5F}));
  const std::vector<Tensor> outputs = run(op::Nms{6}, inputs);
  EXPECT_EQ(outputs[0].to_vector<int64_t>(), (Ints{0, 0, 3, 0, 0, 0, 0, 0, 1, 0, 0, 5, 0, 0, 4, 0, 0, 2}));
  expect_near(outputs[1], {0.95F, 0.9F, 0.384F, 0.3F, 0.256F, 0.197F}, 1e-3F);  // TensorFlow gives three digits.
}

}  // namespace
}  // namespace stretto
