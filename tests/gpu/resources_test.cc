// Compiled kernels, device memory and the limits of both.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "backends/gpu/memory_pool.h"
#include "gpu/spy.h"
#include "ir/errors.h"

namespace stretto::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNegate = "input x: f32[N] output y = neg(x)";

TEST(Kernels, AreNotCompiledForANewShape) {
  constexpr std::string_view kText = R"(
    input x: f32[N, H, W, 4]
    c = conv(x, f32[4, 4, 3, 3] random, window={kernel=[3, 3], pad_before=[1, 1], pad_after=[1, 1]})
    t = reshape(add(c, reduce(c, axes=[1, 2])), shape=[N, H*W, 1, 4])
    output y = softmax(transpose(layer_norm(attention(t, t, t)), order=[0, 2, 3, 1]), axis=3))";
  const auto spy = std::make_shared<Spy>();
  Runner run(kText, {backends_on(std::make_shared<gpu::Gpu>(spy))});
  run({counting({2, 3, 5, 4})});
  const int loaded = spy->loaded;
  EXPECT_GE(loaded, 6);
  for (const Ints& shape : {Ints{1, 1, 1, 4}, Ints{3, 16, 8, 4}, Ints{1, 1, 300, 4}}) run({counting(shape)});
  EXPECT_EQ(spy->loaded, loaded);
}

TEST(Kernels, AreKeptOnDiskAndMadeAgainWhereTheFileIsDamaged) {
  const fs::path folder = fs::path(testing::TempDir()) / fmt::format("stretto-kernels-{}", getpid());
  const auto compilations = [](const fs::path& cache) {
    const auto spy = std::make_shared<Spy>();
    Runner run(kNegate, {backends_on(std::make_shared<gpu::Gpu>(spy, cache))});
    EXPECT_EQ(run({floats({2}, {1, -2})})[0], floats({2}, {-1, 2}));
    return spy->compiled;
  };
  EXPECT_EQ(compilations(folder), 1);
  EXPECT_EQ(compilations(folder), 0);

  const fs::path file = fs::directory_iterator(folder)->path();
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_EQ(compilations(folder), 1);
  std::fstream(file, std::ios::in | std::ios::out | std::ios::ate).seekp(-40, std::ios::end) << "damage";
  EXPECT_EQ(compilations(folder), 1);
  EXPECT_EQ(compilations(folder), 0);

  EXPECT_EQ(compilations(file / "not a folder"), 1);
  fs::remove_all(folder);
}

TEST(Kernels, RefuseATensorThatTheyCannotCount) {
  Runner run("input x: u8[1] input n: i64[1] read_sizes(n, symbols=[\"K\"]) output y = expand(x, shape=[K])",
             {make_backends({"opencl"})});
  EXPECT_TRUE(fails_with("a GPU kernel counts up to",
                         [&] { run({Tensor::zeros(DType::kU8, {1}), ints({1}, {3'000'000'000})}); }));
}

TEST(DeviceMemory, IsReusedAndGivenBackBeforeARefusal) {
  const auto spy = std::make_shared<Spy>();
  *spy->room = 4096;
  const std::shared_ptr<Device> pool = gpu::with_memory_pool(spy, 3072);
  const std::byte* first = pool->allocate(3000).get();
  EXPECT_EQ(pool->allocate(3001).get(), first);
  EXPECT_EQ(spy->allocations, 1);
  pool->allocate(4000);
  EXPECT_EQ(*spy->room, 4096);
}

TEST(DeviceMemory, MayRunOutWithoutHarmToTheEngine) {
  const auto spy = std::make_shared<Spy>();
  *spy->room = 1 << 16;
  {
    Runner run(kNegate, {backends_on(std::make_shared<gpu::Gpu>(spy))});
    run({counting({4})});
    run({counting({7500})});  // Fits, though not with room to grow.
    EXPECT_TRUE(fails_with("out of memory", [&] { run({counting({1 << 16})}); }));
    EXPECT_EQ(run({floats({1}, {3})})[0], floats({1}, {-3}));
  }
  EXPECT_EQ(*spy->room, 1 << 16);
  EXPECT_TRUE(fails_with("out of memory", [] { make_backends({"opencl"})[0]->device()->allocate(int64_t{1} << 50); }));
}

TEST(Devices, AreChosenByNumber) {
  EXPECT_EQ(make_backends({"opencl:0"})[0]->device()->name(), "opencl:0");
  EXPECT_TRUE(fails_with("there is no device \"opencl:99\"", [] { make_backends({"opencl:99"}); }));
  for (const char* name : {"opencl:", "opencl:-1", "opencl:0x"}) {
    EXPECT_TRUE(fails_with("names no device", [&] { make_backends({name}); }));
  }
  EXPECT_TRUE(fails_with("there is no back end", [] { make_backends({"cpu:0"}); }));
}

}  // namespace
}  // namespace stretto::test
