#include "base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/limits.h"

namespace stretto {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
// More than any address space holds. Refusing it here keeps sums of sizes far from overflow.
constexpr int64_t kImpossibleSize = int64_t{1} << 47;

// About what a tensor costs beside its elements. A loop may collect any number of empty ones.
constexpr int64_t kOverheadBytes = 256;

// A mapping shows later writes to its file, and faults if the file shrinks. Up to this size, a copy costs a few
// milliseconds and frees the user from that.
constexpr size_t kMaxReadBytes = size_t{16} << 20;

std::string last_system_error() { return std::generic_category().message(errno); }

struct File {
  int descriptor;

  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit File(const std::string& path) : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor < 0) throw invalid("cannot open the file: {}", last_system_error());
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor); }
};

struct Release {
  std::shared_ptr<Allowance> allowance;
  int64_t bytes;

  void operator()(std::byte* memory) const {
    std::free(memory);
    if (allowance) allowance->give_back(bytes);
  }
};

/// The deleter of a mapping, by which any part of one can be told from other memory.
struct Unmap {
  size_t size;

  void operator()(std::byte* address) const { munmap(address, size); }
};

Blob read_whole(const File& file, size_t size) {
  std::shared_ptr<std::byte> data = allocate(static_cast<int64_t>(size));
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(file.descriptor, data.get() + done, size - done);
    if (count == 0) throw invalid("the file became shorter while it was read");
    if (count < 0 && errno != EINTR) throw invalid("cannot read the file: {}", last_system_error());
    done += std::max<ssize_t>(count, 0);
  }
  return {std::move(data), size};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  const auto no_memory = [&] { return over_limit("out of memory: cannot allocate {} bytes", bytes); };
  if (bytes >= kImpossibleSize) throw no_memory();
  Release release{current_allowance(), bytes + kOverheadBytes};
  if (release.allowance) release.allowance->take(release.bytes);
  // Huge pages spare large weights and arenas most of their page faults and TLB misses.
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    release(nullptr);
    throw no_memory();
  }
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint; it may fail.
  return {static_cast<std::byte*>(memory), std::move(release)};
}

Blob Blob::copy_of(std::span<const std::byte> bytes) {
  std::shared_ptr<std::byte> data = allocate(std::ssize(bytes));
  std::ranges::copy(bytes, data.get());
  return {std::move(data), bytes.size()};
}

Blob Blob::map_file(const std::string& path) {
  const File file(path);
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0) throw invalid("cannot read the file: {}", last_system_error());
  if (S_ISDIR(status.st_mode)) throw invalid("it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) throw invalid("it is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  if (size <= kMaxReadBytes) return read_whole(file, size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED) throw over_limit("cannot map the file's {} bytes: {}", size, last_system_error());
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(address), Unmap{size}), size};
}

Blob Blob::slice(size_t offset, size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw invalid("{} bytes at offset {} lie past the end of the file's {} bytes; it may be cut short", size, offset,
                  size_);
  }
  return {std::shared_ptr<const std::byte>(data_, data_.get() + offset), size};
}

void Blob::evict() const {
  if (size_ == 0 || std::get_deleter<Unmap>(data_) == nullptr) return;
  // Nothing writes to a mapping, so a neighbour that shares the first or last page loses nothing either.
  const size_t into_page = reinterpret_cast<uintptr_t>(data_.get()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(data_.get()) - into_page, into_page + size_, MADV_DONTNEED);
}

}  // namespace stretto
