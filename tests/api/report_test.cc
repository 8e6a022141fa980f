// Reports and interruptions through the public interface.
#include <array>
#include <thread>

#include "support.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kModel = STRETTO_FIXTURES "/sum_and_difference.onnx";

Inputs inputs() { return {floats({1, 2}, {5, 7}), floats({1, 2}, {1, 2})}; }

TEST(ApiReport, OutlivesItsEngineAndRefusesAFormThatItLacks) {
  const Report profile = Engine::load(kModel).record_profile(inputs(), 1);
  EXPECT_THAT(profile.text(ReportFormat::kHtml), HasSubstr("difference"));
  EXPECT_THAT(profile.text(ReportFormat::kTrace), StartsWith("{\"traceEvents\""));
  EXPECT_THAT([&] { profile.text(ReportFormat::kDot); }, fails_with(ErrorKind::kInvalidArgument, "a profile is"));
  EXPECT_THAT([] { Engine::load(kModel).summary(ReportFormat::kHtml); },
              fails_with(ErrorKind::kInvalidArgument, "text or JSON"));
}

TEST(ApiReport, AnInspectionPassesIfTheModelCanRun) {
  EXPECT_TRUE(inspect(kModel).passed());
  EXPECT_FALSE(inspect(STRETTO_FIXTURES "/custom.onnx").passed());
}

TEST(ApiReport, VerifiesTheOutputsThatAreGiven) {
  const Engine engine = Engine::load(kModel);
  EXPECT_TRUE(engine.verify(inputs()).passed());
  EXPECT_TRUE(engine.verify(inputs(), std::array{Tensor(), floats({1, 2}, {4, 5})}).passed());
  EXPECT_FALSE(engine.verify(inputs(), std::array{floats({1, 2}, {4, 5}), Tensor()}).passed());
  EXPECT_THAT([&] { engine.verify(inputs(), std::vector<Tensor>(2)); },
              fails_with(ErrorKind::kInvalidArgument, "no expected output"));
  EXPECT_THAT([&] { engine.verify(inputs(), std::vector<Tensor>(1)); },
              fails_with(ErrorKind::kInvalidArgument, "2 outputs"));
}

TEST(ApiInterrupt, StopsOnlyItsOwnThreadAndLeavesTheEngineUsable) {
  const Engine engine = Engine::load(kModel);
  stretto_set_interrupt_check([](void*) { return 1; }, nullptr);
  EXPECT_THAT([] { Engine::load(kModel); }, fails_with(ErrorKind::kInterrupted, "interrupted"));
  EXPECT_THAT([&] { engine.run(inputs()); }, fails_with(ErrorKind::kInterrupted, "interrupted"));
  std::thread([&] { EXPECT_THAT(values_of(engine.run(inputs())[0]), ElementsAre(6, 9)); }).join();
  EXPECT_THAT([&] { engine.run(inputs()); }, fails_with(ErrorKind::kInterrupted, "interrupted"));
  stretto_set_interrupt_check(nullptr, nullptr);
  EXPECT_THAT(values_of(engine.run(inputs())[1]), ElementsAre(4, 5));
}

}  // namespace
}  // namespace stretto::test
