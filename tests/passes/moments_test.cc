// Norms that are written with a mean and a variance.
#include <fmt/core.h>

#include "rewrites.h"

namespace stretto {
namespace {

/// Defines mean, d, variance and inverse.
std::string moments_along(const std::string& axes) {
  return fmt::format(R"(
      mean = reduce(x, fn=mean, axes={0})
      d = sub(x, mean)
      variance = reduce(mul(d, d), fn=mean, axes={0})
      inverse = reciprocal(sqrt(add(variance, 0.25)))
  )",
                     axes);
}

TEST(Moments, CorrectionOfTheVarianceGoes) {
  const auto corrected = [](const std::string& drifting) {
    return moments_along("[1]") + fmt::format("drift = reduce({}, fn=mean, axes=[1])", drifting) +
           "output y = div(d, sqrt(add(max(sub(variance, mul(drift, drift)), 0), 0.25)))";
  };
  EXPECT_TRUE(rewrites("simplify-variance", "x: f32[N, 6]", corrected("d"), "output y = layer_norm(x, epsilon=0.25)"));
  EXPECT_TRUE(spares("simplify-variance", "x: f32[N, 6]", corrected("x")));
}

TEST(Moments, GainIsTakenOutOfTheFactor) {
  const std::string start = moments_along("[1]") + "factor = mul(inverse, f32[6] random(1)) ";
  const std::string scaled = "output y = layer_norm(x, f32[6] random, epsilon=0.25)";
  EXPECT_TRUE(rewrites("regroup-norm", "x: f32[N, 6]", start + "output y = mul(d, factor)", scaled));
  EXPECT_TRUE(rewrites("regroup-norm", "x: f32[N, 6]", start + "output y = add(mul(x, factor), mul(neg(mean), factor))",
                       scaled));
  EXPECT_TRUE(rewrites("regroup-norm", "x: f32[N, 6]",
                       start + "output y = add(mul(x, factor), sub(f32[6] random(2), mul(mean, factor)))",
                       "output y = layer_norm(x, f32[6] random, f32[6] random, epsilon=0.25)"));
  EXPECT_TRUE(spares("regroup-norm", "x: f32[N, 6]",
                     start + "output y = add(mul(x, factor), sub(f32[6] random(2), mul(mean, inverse)))"));
}

TEST(Moments, NormsAlongSeveralAxes) {
  const auto along = [](const std::string& axes) { return moments_along(axes) + "output y = mul(d, inverse)"; };
  const std::string image = "x: f32[N, 5, 3, 2]";
  EXPECT_TRUE(rewrites("fuse-image-norm", image, along("[1, 2]"), "output y = group_norm(x, groups=2, epsilon=0.25)"));
  EXPECT_TRUE(rewrites(
      "fuse-image-norm", image, along("[1, 3]"),
      "output y = reshape(group_norm(reshape(x, shape=[N, 5, 6]), groups=3, epsilon=0.25), shape=[N, 5, 3, 2])"));
  EXPECT_TRUE(
      rewrites("fuse-image-norm", image, along("[2, 3]"),
               "output y = reshape(layer_norm(reshape(x, shape=[N, 5, 6]), epsilon=0.25), shape=[N, 5, 3, 2])"));
  EXPECT_TRUE(spares("fuse-image-norm", image, along("[0, 1, 2]")));
}

}  // namespace
}  // namespace stretto
