// What the operating system and the processor offer to threads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stretto {

/// The cores that the affinity mask and the cgroup's CPU quota allow; at least 1.
int available_cores();

/// The tightest quota, in whole cores, of the process's cgroup and its ancestors. `root` stands for "/".
std::optional<int> cgroup_core_limit(const std::string& root = "");

/// The bytes of memory that the machine has and the cgroup allows.
int64_t available_memory();

/// The tightest limit on memory, found likewise.
std::optional<int64_t> cgroup_memory_limit(const std::string& root = "");

/// Has `handler` called in the child of every later fork.
void on_fork_in_child(void (*handler)());

/// Tells the processor that this is a spin-wait loop.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// While it lives, this thread rounds to nearest, traps nothing, and treats denormal floats as 0: they would cost up
/// to a hundred cycles each.
class FastFloatScope {
 public:
  FastFloatScope();
  ~FastFloatScope();
  FastFloatScope(const FastFloatScope&) = delete;
  FastFloatScope& operator=(const FastFloatScope&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace stretto
