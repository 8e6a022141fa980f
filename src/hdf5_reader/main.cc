// Lists the HDF5 file on its standard input. The HDF5 library can crash or spin on a damaged file, and brings many
// libraries with it, so it runs here and never in the user's process.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "hdf5_reader/listing.h"

namespace {

constexpr rlim_t kMegabyte = rlim_t{1} << 20;

size_t file_size(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? status.st_size : 0;
}

void lower_limit(int resource, rlim_t value) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur <= value) return;
  limit.rlim_cur = value;
  setrlimit(resource, &limit);
}

/// These hold even if the parent, which watches the clock, has gone.
void limit_resources(size_t input_bytes, size_t output_bytes) {
  rlim_t pages_in_use = 0;
  if (std::ifstream("/proc/self/statm") >> pages_in_use) {
    lower_limit(RLIMIT_AS, (pages_in_use * getpagesize()) + (2 * output_bytes) + (512 * kMegabyte));
  }
  // Sound files take milliseconds, or a second for 100 MB if they are compressed.
  lower_limit(RLIMIT_CPU, 10 + (input_bytes / (10 * kMegabyte)));
  lower_limit(RLIMIT_CORE, 0);
}

}  // namespace

int main() {
  const size_t size = file_size(STDIN_FILENO);
  void* file = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, STDIN_FILENO, 0);
  if (file == MAP_FAILED) {
    std::fputs("The Stretto library runs this program, with an HDF5 file as its standard input.\n", stderr);
    return 2;
  }
  limit_resources(size, file_size(STDOUT_FILENO));
  stretto::hdf5::write_listing({static_cast<std::byte*>(file), size});
  std::fflush(stdout);
  _exit(0);  // HDF5's exit handler would walk the damaged file's structures again.
}
