// The rules, the log and engine files, through the C++ interface.
#include <unistd.h>

#include "support.h"

namespace stretto::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kModel = STRETTO_FIXTURES "/sum_and_difference.onnx";

TEST(ApiLibrary, ListsRulesThatCanBeSwitchedOff) {
  EXPECT_THAT(rules(), Contains("fuse-silu"));
  EXPECT_EQ(stretto_rule_name(rules().size()), nullptr);
  EXPECT_NO_THROW(Engine::load(kModel, {.disabled_rules = rules()}));
}

TEST(ApiLibrary, SaysWhyABackEndIsUnusable) {
  EXPECT_NO_THROW(check_backend("cpu"));
  EXPECT_THAT([] { check_backend("cpu:1"); }, fails_with(ErrorKind::kInvalidArgument, "no back end"));
}

TEST(ApiLibrary, LogsToACallbackAndReleasesIt) {
  const auto messages = std::make_shared<std::vector<std::string>>();
  set_log_callback([messages](LogLevel /*level*/, std::string_view message) {
    messages->emplace_back(message);
    throw std::runtime_error("this stops nothing");
  });
  set_log_level(LogLevel::kError);
  Engine::load(kModel);
  EXPECT_THAT([] { Engine::load("absent"); }, fails_with(ErrorKind::kInvalidModel, "absent"));
  set_log_level(LogLevel::kOff);
  set_log_callback({});
  EXPECT_THAT(*messages, ElementsAre(HasSubstr("absent")));
  EXPECT_EQ(messages.use_count(), 1);
}

TEST(ApiLibrary, OpensWhatItSaved) {
  const std::filesystem::path path = testing::TempDir() + "stretto-engine-" + std::to_string(getpid());
  Engine::load(kModel).save(path);
  const Engine engine = Engine::load(path);
  remove(path);
  EXPECT_THAT(values_of(engine.run({floats({1, 2}, {5, 7}), floats({1, 2}, {1, 2})})[1]), ElementsAre(4, 5));
  EXPECT_EQ(stretto_engine_save(engine.handle(), nullptr), STRETTO_INVALID_ARGUMENT);
}

TEST(ApiLibrary, OpensWhatItExported) {
  const std::filesystem::path path = testing::TempDir() + "stretto-export-" + std::to_string(getpid());
  Engine::load(kModel).export_onnx(path);
  const Engine engine = Engine::load(path);
  remove(path);
  EXPECT_THAT(values_of(engine.run({floats({1, 2}, {5, 7}), floats({1, 2}, {1, 2})})[1]), ElementsAre(4, 5));
  EXPECT_EQ(stretto_engine_export(engine.handle(), nullptr), STRETTO_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace stretto::test
