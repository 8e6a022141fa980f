// Runs the inputs that once showed a fault, which lie in findings/TARGET/, and checks the targets themselves.
#include <gtest/gtest.h>

#include <filesystem>

#include "cli/files/bytes.h"
#include "fuzz/targets.h"

namespace stretto::fuzz {
namespace {

namespace fs = std::filesystem;

std::string fixture(const std::string& path) { return cli::read_file(fs::path(STRETTO_TESTS) / path); }

TEST(Fuzz, FindingsAreMended) {
  int count = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(fs::path(STRETTO_TESTS) / "fuzz/findings")) {
    if (entry.is_directory()) continue;
    const fs::path& file = entry.path();
    EXPECT_NO_THROW(exercise(target_named(file.parent_path().filename().native()), cli::read_file(file))) << file;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Fuzz, TargetsTakeSoundModelsAndRefuseOthers) {
  const std::string model = fixture("api/fixtures/linear.onnx");
  EXPECT_TRUE(exercise(target_named("onnx"), join({{"model", model}})));
  EXPECT_FALSE(exercise(target_named("onnx"), join({{"model", model.substr(0, model.size() / 2)}})));
}

TEST(Fuzz, AnEngineFileGetsPastItsChecksum) {
  std::string file = fixture("python/fixtures/version-1.stretto");
  file.back() ^= 1;
  EXPECT_TRUE(exercise(target_named("engine_file"), join({{"model", file}})));
}

TEST(Fuzz, MembersCannotLeaveTheirFolder) {
  const Bundle kept = split(join({{"../a", "1"}, {"/b", "2"}, {"c/d", "3"}}));
  ASSERT_EQ(kept.size(), 1);
  EXPECT_EQ(kept[0].name + kept[0].content, "c/d3");
}

}  // namespace
}  // namespace stretto::fuzz
