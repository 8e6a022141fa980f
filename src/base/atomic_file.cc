#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/error.h"

namespace stretto {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kEveryone = 0666;  // Less the umask.

Error write_failure(int code = errno) {
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return (full ? over_limit : invalid_argument)("cannot write the file: {}", std::generic_category().message(code));
}

/// A file in the making, which is removed unless it is published.
class Draft {
 public:
  explicit Draft(const fs::path& folder) {
    std::random_device random;
    name_ = folder / fmt::format(".stretto-{:08x}{:08x}.tmp", random(), random());
    // A file without a name leaves nothing behind if the process is killed. Naming it later needs /proc.
    if (access("/proc/self/fd", X_OK) == 0) {
      descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kEveryone);
    }
    named_ = descriptor_ < 0;
    if (named_) descriptor_ = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kEveryone);
    if (descriptor_ < 0) throw write_failure();
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    close(descriptor_);
    if (named_) unlink(name_.c_str());
  }

  /// Some file systems have no permissions, so this may do nothing.
  void set_permissions(fs::perms permissions) const {
    fchmod(descriptor_, static_cast<mode_t>(permissions & fs::perms::all));
  }

  void append(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) throw write_failure();
      bytes = bytes.subspan(std::max<ssize_t>(count, 0));
    }
  }

  void publish(const fs::path& target) {
    // The content must reach the disk before the name does.
    if (fsync(descriptor_) != 0) throw write_failure();
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    if (!named_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw write_failure();
    }
    named_ = true;
    if (rename(name_.c_str(), target.c_str()) != 0) throw write_failure();
    named_ = false;
  }

 private:
  fs::path name_;
  int descriptor_ = -1;
  bool named_ = false;
};

}  // namespace

void write_atomically(const std::string& path, std::span<const std::span<const std::byte>> pieces) {
  std::error_code failure;
  const fs::file_status old = fs::status(path, failure);
  if (fs::is_directory(old)) throw invalid_argument("it is a folder, not a file");
  if (fs::exists(old) && !fs::is_regular_file(old)) throw invalid_argument("it is not a regular file");
  const fs::path target = fs::exists(old) ? fs::canonical(path, failure) : fs::absolute(path, failure);
  if (failure) throw write_failure(failure.value());

  Draft draft(target.parent_path());
  if (fs::exists(old)) draft.set_permissions(old.permissions());
  for (const std::span<const std::byte> piece : pieces) draft.append(piece);
  draft.publish(target);
}

}  // namespace stretto
