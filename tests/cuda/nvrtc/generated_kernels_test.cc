// Compiles, with the real NVRTC, the kernels that the operator suite has left in STRETTO_TEST_KERNEL_SOURCES.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/driver_api.h"
#include "base/system.h"
#include "ir/errors.h"

namespace stretto::gpu::cuda {
namespace {

namespace fs = std::filesystem;

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

/// Compiling takes a tenth of a second or more, so each success leaves an empty file here.
fs::path marks_folder() {
  const fs::path cache = path_in("XDG_CACHE_HOME");
  return (cache.empty() ? path_in("HOME") / ".cache" : cache) / "stretto" / "nvrtc";
}

void check_compiles(const Compiler& compiler, const fs::path& file) {
  std::ostringstream source;
  source << std::ifstream(file).rdbuf();
  const size_t digest = std::hash<std::string>()(compiler.description() + '\n' + source.str());
  const fs::path mark = marks_folder() / fmt::format("{:016x}", digest);
  if (fs::exists(mark)) return;
  try {
    ASSERT_NE(compiler.compile(source.str()).find("stretto_kernel"), std::string::npos) << file;
    std::ofstream(mark).flush();
  } catch (const Error& error) {
    ADD_FAILURE() << file << ": " << error.what();
  }
}

using GeneratedKernels = testing::TestWithParam<int>;

TEST_P(GeneratedKernels, Compile) {
  const fs::path folder = path_in("STRETTO_TEST_KERNEL_SOURCES");
  if (folder.empty()) GTEST_SKIP() << "run backends_test and then this, both with STRETTO_TEST_KERNEL_SOURCES set";
  const std::vector<fs::path> files(fs::directory_iterator(folder), {});
  ASSERT_FALSE(files.empty()) << "the operator suite has found no GPU back end to run on, not even OpenCL";

  const Compiler compiler(GetParam());
  ASSERT_TRUE(compiler.description().ends_with(fmt::format("=sm_{}", GetParam()))) << compiler.description();
  std::error_code ignored;
  fs::create_directories(marks_folder(), ignored);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(available_cores());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < files.size(); i = next++) check_compiles(compiler, files[i]);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(For, GeneratedKernels, testing::Values(75, 80, 90),
                         [](const auto& test) { return fmt::format("sm_{}", test.param); });

TEST(RealDriver, StartsOrSaysWhyNot) {
  try {
    EXPECT_GT(start_driver(), 0);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUnsupported);
    EXPECT_TRUE(fails_with("the NVIDIA driver ", start_driver));
  }
}

}  // namespace
}  // namespace stretto::gpu::cuda
