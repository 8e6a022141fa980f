// Where libraries are found, tried with copies of an empty one.
#include "backends/gpu/cuda/library_search.h"

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

#include "ir/errors.h"

namespace stretto::gpu::cuda {
namespace {

namespace fs = std::filesystem;

class LibrarySearch : public testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  void TearDown() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    fs::remove_all(root_);
  }

  void set_variable(const std::string& name, const fs::path& folder) {
    const char* old = getenv(name.c_str());
    saved_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), (root_ / folder).c_str(), 1);
  }
  // NOLINTEND(concurrency-mt-unsafe)

  /// A name that this process has not loaded yet.
  static LibraryName new_name() {
    static int count = 0;
    return {"Nothing", fmt::format("libnothing{}.so.1", ++count), "nothing", "install it", {"libpart.so."}};
  }

  fs::path install(const fs::path& file) const {
    fs::create_directories((root_ / file).parent_path());
    fs::copy_file(STRETTO_EMPTY_LIBRARY, root_ / file);
    return root_ / file;
  }

  static bool is_loaded(const fs::path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr; }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / fmt::format("stretto search é {}", getpid());
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(LibrarySearch, FindsToolkitsAndPipPackagesAndLoadsTheirCompanions) {
  struct Place {
    std::string variable, value, folder;
  };
  const std::string combined = fmt::format("nvidia/cu{}/lib", CUDA_VERSION / 1000);
  for (const auto& [variable, value, folder] : std::vector<Place>{
           {"CUDA_HOME", "a", "a/lib64"},
           {"CUDA_PATH", "b", "b/lib"},
           {"VIRTUAL_ENV", "c", "c/lib/python3.12/site-packages/" + combined},
           {"PATH", "d/bin", "d/lib/python3.11/dist-packages/nvidia/nothing/lib"},
           {"HOME", "e", "e/.local/lib/python3.13/site-packages/nvidia/nothing/lib"},
           {"PYTHONPATH", "f", "f/" + combined},
       }) {
    const LibraryName name = new_name();
    const fs::path library = install(fs::path(folder) / name.soname);
    const fs::path companion = install(fs::path(folder) / "libpart.so.1.2");
    const fs::path stranger = install(fs::path(folder) / "libpart.alt.so.1.2");
    set_variable(variable, value);
    find_library(name);
    EXPECT_TRUE(is_loaded(library) && is_loaded(companion) && !is_loaded(stranger)) << variable;
  }
}

TEST_F(LibrarySearch, TheRunningPythonsPackagesComeBeforeAToolkit) {
  const LibraryName name = new_name();
  const fs::path in_toolkit = install(fs::path("toolkit/lib") / name.soname);
  const fs::path in_packages = install(fs::path("python/site-packages/nvidia/nothing/lib") / name.soname);
  set_variable("CUDA_HOME", "toolkit");
  [[maybe_unused]] const DynamicLibrary extension(install("python/site-packages/numpy/core/extension.so"));
  find_library(name);
  EXPECT_TRUE(is_loaded(in_packages));
  EXPECT_FALSE(is_loaded(in_toolkit));
}

TEST_F(LibrarySearch, ADamagedCopyIsNamedOrPassedOver) {
  const LibraryName name = new_name();
  EXPECT_TRUE(fails_with("Nothing cannot be loaded (" + name.soname + ": cannot open", [&] { find_library(name); }));
  EXPECT_TRUE(fails_with("); install it", [&] { find_library(name); }));

  const fs::path damaged = install(fs::path("first/lib") / name.soname);
  std::ofstream(damaged) << "damaged";
  set_variable("CUDA_HOME", "first");
  EXPECT_TRUE(fails_with(damaged.string(), [&] { find_library(name); }));

  const fs::path sound = install(fs::path("second/lib") / name.soname);
  set_variable("CUDA_PATH", "second");
  find_library(name);
  EXPECT_TRUE(is_loaded(sound));
}

}  // namespace
}  // namespace stretto::gpu::cuda
