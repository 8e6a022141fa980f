// Calibration through the batch callbacks of the C++ and C interfaces.
#include <stdexcept>

#include "support.h"

namespace stretto::test {
namespace {

using testing::Contains;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

// y = (x0, -2 * x1). The batches span -1 to 1.55, which makes a step 0.01.
constexpr const char* kModel = STRETTO_FIXTURES "/linear.onnx";

class ApiQuantization : public testing::Test {
 protected:
  std::optional<Inputs> next() {
    if (read_ == batches_.size()) return std::nullopt;
    return Inputs{{"x", batches_[read_++]}};
  }

  static void expect_rounding(const Engine& engine) {
    EXPECT_THAT(values_of(engine.run({floats({2, 2}, {0.123F, 0.456F, 9, -9})})[0]),
                Pointwise(FloatNear(1e-5F), {0.12F, -0.92F, 1.55F, 2.0F}));
  }

  const Engine engine_ = Engine::load(kModel);
  const std::vector<Tensor> batches_{floats({1, 2}, {-1, 0.5F}), floats({2, 2}, {0, 1.55F, 1, 0})};
  size_t read_ = 0;
};

TEST_F(ApiQuantization, CalibratesOnTheBatchesOfACallback) {
  std::vector<std::string> stages;
  const std::filesystem::path ranges = testing::TempDir() + "api-quantization-ranges.json";
  const Calibration calibration{
      .save_ranges = ranges, .progress = [&](std::string_view stage, size_t, size_t) { stages.emplace_back(stage); }};
  const Engine quantized = engine_.quantize([&] { return next(); }, calibration);
  expect_rounding(quantized);
  expect_rounding(Engine::load(kModel, {.precision = "int8", .ranges = ranges}));
  EXPECT_THAT(stages, Contains("reading batches").Times(3));
  EXPECT_THAT(quantized.quantization_report(), HasSubstr("layer (matmul)"));
  std::filesystem::remove(ranges);
}

TEST_F(ApiQuantization, PassesOnWhatGoesWrong) {
  EXPECT_THROW(engine_.quantize([]() -> std::optional<Inputs> { throw std::range_error("mine"); }), std::range_error);
  EXPECT_THAT([&] { engine_.quantize([] { return std::nullopt; }); }, fails_with(ErrorKind::kBadInput, "empty"));
  EXPECT_THAT([&] { engine_.quantize([&] { return next(); }, {.method = "kl"}); },
              fails_with(ErrorKind::kInvalidArgument, "method must be one of"));
}

TEST_F(ApiQuantization, TakesACallbackInC) {
  const auto quantize = [&](stretto_batch_callback callback) {
    stretto_engine* quantized = nullptr;
    const stretto_status status = stretto_quantize(engine_.handle(), nullptr, callback, &read_, &quantized);
    EXPECT_EQ(quantized != nullptr, status == STRETTO_OK);
    stretto_engine_destroy(quantized);
    return status;
  };
  const auto once = [](stretto_batch* batch, void* read) {
    const Tensor x = floats({1, 2}, {1, 2});  // It is gone before the library uses the batch.
    const stretto_tensor* handle = x.handle();
    return (*static_cast<size_t*>(read))++ == 0 ? stretto_batch_fill(batch, nullptr, &handle, 1) : STRETTO_OK;
  };
  EXPECT_EQ(quantize(once), STRETTO_OK);
  EXPECT_EQ(quantize(nullptr), STRETTO_INVALID_ARGUMENT);
  EXPECT_EQ(quantize([](stretto_batch*, void*) { return STRETTO_LIMIT; }), STRETTO_LIMIT);

  // A refused batch is not mistaken for the end of the data, even where the callback ignores the refusal.
  const auto careless = [](stretto_batch* batch, void*) {
    stretto_batch_fill(batch, nullptr, nullptr, 0);
    return STRETTO_OK;
  };
  EXPECT_EQ(quantize(careless), STRETTO_BAD_INPUT);
  EXPECT_THAT(stretto_last_error(), HasSubstr("calibration batch 1: the model takes 1 input"));
}

}  // namespace
}  // namespace stretto::test
