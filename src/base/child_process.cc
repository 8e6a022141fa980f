#include "base/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/interrupt.h"

namespace stretto {
namespace {

constexpr int kFirstOwnDescriptor = 3;
constexpr std::chrono::milliseconds kPollInterval{1};

Error system_limit(std::string_view action) {
  return over_limit("cannot {}: {}", action, std::generic_category().message(errno));
}

/// Growing a file past this would raise a signal in the host.
size_t largest_file() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

class MemoryFile {
 public:
  MemoryFile() {
    const int first = memfd_create("stretto", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (first < 0) throw system_limit("make a file in memory");
    // In a host that has closed its standard streams, the child's would otherwise overwrite each other.
    descriptor_ = fcntl(first, F_DUPFD_CLOEXEC, kFirstOwnDescriptor);
    close(first);
    if (descriptor_ < 0) throw system_limit("make a file in memory");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void fill(std::span<const std::byte> bytes) const {
    if (bytes.size() > largest_file()) throw over_limit("this process may make no file of {} bytes", bytes.size());
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(done));
      if (count < 0 && errno != EINTR) throw system_limit("fill a file in memory");
      done += std::max<ssize_t>(count, 0);
    }
  }

  /// Pages take memory only once they are written.
  void fix_size(size_t size) const {
    if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0 ||
        fcntl(descriptor_, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
      throw system_limit("size a file in memory");
    }
  }

  /// Everything before the file's position, which a child shares.
  Blob map_written(size_t limit) const {
    const size_t size = std::min<size_t>(std::max<off_t>(lseek(descriptor_, 0, SEEK_CUR), 0), limit);
    if (size == 0) return {};
    void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (address == MAP_FAILED) throw system_limit("map a file in memory");
    return {std::shared_ptr<std::byte>(static_cast<std::byte*>(address), [size](std::byte* p) { munmap(p, size); }),
            size};
  }

 private:
  int descriptor_;
};

/// Unlike fork, this is safe among threads and costs nothing in a large process.
pid_t spawn(std::string path, const MemoryFile& input, const MemoryFile& output) {
  const char* libraries = secure_getenv("LD_LIBRARY_PATH");
  std::string setting = libraries != nullptr ? fmt::format("LD_LIBRARY_PATH={}", libraries) : "";
  const std::array<char*, 2> arguments{path.data(), nullptr};
  const std::array<char*, 2> environment{setting.empty() ? nullptr : setting.data(), nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const bool is_ready = posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO) == 0 &&
                        posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO) == 0 &&
                        posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
                        posix_spawn_file_actions_addclosefrom_np(&files, kFirstOwnDescriptor) == 0;

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int failure =
      is_ready ? posix_spawn(&child, path.c_str(), &files, &attributes, arguments.data(), environment.data()) : ENOMEM;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) throw unsupported("cannot start {}: {}", path, std::generic_category().message(failure));
  return child;
}

/// Polls, since signals belong to the host, and a pipe's end may leak into a process that another thread forks.
ChildResult await(pid_t child, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  ChildResult result;
  int status = 0;
  // A failure means that the child has ended and that the host has reaped it.
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (!result.timed_out && std::chrono::steady_clock::now() > deadline) {
      result.timed_out = true;
      kill(child, SIGKILL);
    }
    try {
      check_interrupt();
    } catch (const Interrupted&) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      throw;
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  return result;
}

}  // namespace

ChildResult run_child(const std::string& path, std::span<const std::byte> input, const ChildLimits& limits) {
  const MemoryFile input_file;
  input_file.fill(input);
  const MemoryFile output_file;
  const size_t capacity = std::min(limits.output_bytes, largest_file());
  output_file.fix_size(capacity);
  ChildResult result = await(spawn(path, input_file, output_file), limits.time);
  result.output = output_file.map_written(capacity);
  return result;
}

}  // namespace stretto
