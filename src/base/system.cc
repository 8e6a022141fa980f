#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/ints.h"

namespace stretto {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFastFloatMode = 0x9fc0;  // MXCSR: flush to zero, denormals are zero, every exception masked.
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFastFloatMode = uint64_t{1} << 24;  // FPCR: flush to zero.
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Stretto supports x86-64 and AArch64"
#endif

/// Version 2 keeps "quota period" in one file, and version 1 in two. No limit reads "max" or -1.
std::optional<int64_t> quota_of(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounding down keeps spinning workers from getting the whole group throttled.
  return std::clamp<int64_t>(quota / period, 1, CPU_SETSIZE);
}

std::optional<int64_t> memory_of(const std::filesystem::path& group) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / file) >> bytes && bytes > 0) return bytes;
  }
  return std::nullopt;
}

/// The least that `read` finds in the process's cgroup and its ancestors.
std::optional<int64_t> tightest(const std::string& root, const std::string& controller,
                                std::optional<int64_t> (*read)(const std::filesystem::path& group)) {
  std::optional<int64_t> limit;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // "id:controllers:/path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;

    const std::filesystem::path mount = root + "/sys/fs/cgroup/" + (controllers.empty() ? "" : controller);
    // A container may see its own group at the mount point, whatever the path says, so go all the way up.
    for (auto group = std::filesystem::path(line.substr(second + 1)).relative_path();; group = group.parent_path()) {
      if (const std::optional<int64_t> found = read(mount / group)) limit = std::min(*found, limit.value_or(*found));
      if (group.empty()) break;
    }
  }
  return limit;
}

}  // namespace

std::optional<int> cgroup_core_limit(const std::string& root) { return tightest(root, "cpu", quota_of); }

std::optional<int64_t> cgroup_memory_limit(const std::string& root) { return tightest(root, "memory", memory_of); }

int64_t available_memory() {
  static const int64_t kBytes = [] {
    const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    return std::min(physical, cgroup_memory_limit().value_or(physical));
  }();
  return kBytes;
}

int available_cores() {
  cpu_set_t mask;
  const int cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                        ? CPU_COUNT(&mask)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(std::min(cores, cgroup_core_limit().value_or(cores)), 1);
}

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

FastFloatScope::FastFloatScope() : saved_(float_mode()) { set_float_mode(kFastFloatMode); }

FastFloatScope::~FastFloatScope() { set_float_mode(saved_); }

}  // namespace stretto
