// Parallel loops, and the count of cores that they default to.
#include "runtime/team.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "base/system.h"
#include "ir/errors.h"

namespace stretto {
namespace {

using testing::Each;

TEST(Team, ConcurrentTeamsEachRunEveryTaskOnce) {
  std::vector<std::jthread> callers;
  for (int threads = 1; threads <= 4; ++threads) {
    callers.emplace_back([threads] {
      for (int64_t tasks = 0; tasks < 60; ++tasks) {
        Team team(threads);
        std::vector<int> runs(tasks);
        std::vector<int64_t> by_thread(threads);
        for (int loop = 0; loop < 5; ++loop) {
          team.for_each(tasks, [&](int64_t task, int thread) {
            ++runs[task];
            ++by_thread.at(thread);
          });
        }
        EXPECT_THAT(runs, Each(5));
      }
    });
  }
}

TEST(Team, RunsTasksConcurrentlyAlsoAfterItsWorkersSlept) {
  for (int round = 0; round < 3; ++round) {
    std::latch all_inside(3);
    std::vector<int> threads(3);
    Team(3).for_each(3, [&](int64_t task, int thread) {
      threads[task] = thread;
      all_inside.arrive_and_wait();
    });
    EXPECT_THAT(threads, testing::UnorderedElementsAre(0, 1, 2));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(Team, HandsAConcurrentFailureToTheCaller) {
  Team team(2);
  std::latch both_inside(2);
  EXPECT_TRUE(fails_with("from a worker", [&] {
    team.for_each(2, [&](int64_t /*task*/, int thread) {
      both_inside.arrive_and_wait();
      if (thread == 1) throw bad_input("from a worker");
    });
  }));
  std::vector<int> runs(1000);
  team.for_ranges(1000, 1000, [&](int64_t begin, int64_t end, int /*thread*/) {
    while (begin < end) ++runs[begin++];
  });
  EXPECT_THAT(runs, Each(1));
}

TEST(Team, FlushesDenormalsOnEveryThreadAndRestoresTheCallers) {
  volatile float tiny = 1e-40F;
  std::vector<float> products(2, 1);
  {
    const FastFloatScope fast_floats;
    std::latch both_inside(2);
    Team(2).for_each(2, [&](int64_t task, int /*thread*/) {
      both_inside.arrive_and_wait();
      products[task] = tiny * 1e30F;
    });
  }
  EXPECT_THAT(products, Each(0));
  EXPECT_GT(tiny * 1e30F, 0);
}

class Cgroup : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  std::string root = testing::TempDir() + "stretto-cgroup-" + std::to_string(getpid());
};

TEST_F(Cgroup, TakesTheTightestAncestorInVersion2) {
  write("/proc/self/cgroup", "0::/pods/one\n");
  write("/sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_limit(root), std::nullopt);
  write("/sys/fs/cgroup/pods/cpu.max", "350000 100000\n");
  write("/sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_core_limit(root), 3);
}

TEST_F(Cgroup, FindsTheLimitOnMemoryInEitherVersion) {
  write("/proc/self/cgroup", "0::/pods/one\n");
  write("/sys/fs/cgroup/pods/one/memory.max", "max\n");
  EXPECT_EQ(cgroup_memory_limit(root), std::nullopt);
  write("/sys/fs/cgroup/pods/memory.max", "8589934592\n");
  EXPECT_EQ(cgroup_memory_limit(root), int64_t{8} << 30);
  write("/proc/self/cgroup", "4:memory:/docker/abc\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(cgroup_memory_limit(root), 1 << 20);
}

TEST_F(Cgroup, FindsAContainersOwnQuotaInVersion1) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_core_limit(root), 1);
}

}  // namespace
}  // namespace stretto
