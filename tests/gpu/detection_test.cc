// What a detector's post-processing takes off the device.
#include <gtest/gtest.h>

#include <algorithm>

#include "ir/detection_text.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

/// The cpu back end, which notes the largest operand that it is run on.
class WatchedHost final : public Backend {
 public:
  std::string_view name() const override { return real_->name(); }

  std::optional<Kernel> lower(const Node& node) override {
    std::optional<Kernel> kernel = real_->lower(node);
    if (!kernel) return kernel;
    kernel->plan = [this, plan = std::move(kernel->plan)](const Site& site) {
      Call call = plan(site);
      int64_t count = 0;
      for (const Tensor& x : site.inputs) count = std::max(count, x.count());
      call.run = [this, count, run = std::move(call.run)](const Frame& frame) {
        largest = std::max(largest, count);
        run(frame);
      };
      return call;
    };
    return kernel;
  }

  int64_t largest = 0;

 private:
  std::shared_ptr<Backend> real_ = make_backends({"cpu"})[0];
};

constexpr int64_t kBoxes = 2 * 50 * (40 + 41);

/// Every box of the background, and `candidates` of each image in another class, score over a half.
std::vector<Tensor> predictions(int64_t candidates) {
  Floats deltas(2 * kBoxes * 4);
  for (size_t i = 0; i < deltas.size(); ++i) deltas[i] = static_cast<float>(i % 13) / 7;
  Floats scores(2 * kBoxes * 3);
  for (int64_t box = 0; box < 2 * kBoxes; ++box) {
    scores[3 * box] = 1;
    if (box * 7 % kBoxes < candidates) scores[(3 * box) + 1 + (box % 2)] = 0.6F + (static_cast<float>(box % 97) / 300);
  }
  return {Tensor::zeros(DType::kF32, {2, 40, 50}), floats({2, kBoxes, 4}, deltas), floats({2, kBoxes, 3}, scores)};
}

void check_only_candidates_cross(const std::string& post_processing) {
  // The pools stand for a network: they change nothing, but leave their results on the device.
  const std::string text = fmt::format(R"(
    input map: f32[N, H, W], raw_deltas: f32[N, {0}, 4], raw_scores: f32[N, {0}, 3]
    deltas = pool(raw_deltas, window={{kernel=[1]}})
    scores = pool(raw_scores, window={{kernel=[1]}})
    {1})",
                                       SsdText{2}.boxes(), post_processing);
  const auto host = std::make_shared<WatchedHost>();
  Runner on_device(text, {{make_backends({"opencl"})[0], host}});
  Runner on_cpu(text);
  on_device(predictions(0));  // The first plan makes the priors on the host.
  for (const int64_t candidates : {0L, 1L, 100L, 700L, kBoxes}) {
    host->largest = 0;
    const std::vector actual = on_device(predictions(candidates));
    EXPECT_LE(host->largest, 2 * 4 * std::max<int64_t>(64, 2 * candidates));
    const std::vector expected = on_cpu(predictions(candidates));
    EXPECT_EQ(expected[2].to_vector<int64_t>()[0] > 0, candidates > 0);
    EXPECT_EQ(actual[1], expected[1]);
    EXPECT_EQ(actual[2], expected[2]);
    const Floats rows = actual[0].to_vector<float>();
    const Floats wanted = expected[0].to_vector<float>();
    EXPECT_TRUE(std::ranges::equal(rows, wanted, [](float a, float b) { return std::abs(a - b) < 1e-6F; }));
  }
}

TEST(Detection, SendsOnlyCandidatesToTheHost) { check_only_candidates_cross(SsdText{2}.fused()); }

TEST(Detection, DoesSoWithoutTheFusionToo) { check_only_candidates_cross(SsdText{2}.unfused()); }

}  // namespace
}  // namespace stretto::test
