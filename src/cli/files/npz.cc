// NumPy's .npz format: a zip archive of .npy files.
#include "cli/files/npz.h"

#include <zip.h>

#include <array>

#include "cli/failure.h"
#include "cli/files/npy.h"

namespace stretto::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

struct Release {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* file) const { zip_fclose(file); }
  void operator()(zip_source_t* source) const { zip_source_free(source); }
  void operator()(zip_error_t* error) const { zip_error_fini(error); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// The bytes must outlive the source.
Owned<zip_source_t> source_of(std::string_view bytes) {
  Owned<zip_source_t> source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!source) throw std::bad_alloc();
  return source;
}

Owned<zip_t> open_archive(zip_source_t* source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const Owned<zip_error_t> cleanup(&error);
  Owned<zip_t> archive(zip_open_from_source(source, flags, &error));
  if (!archive) fail("the archive is damaged or cut short: {}", zip_error_strerror(&error));
  zip_source_keep(source);  // the archive took over one reference, and the caller still has its own
  return archive;
}

// Reads to the end, so that memory follows the data and not the size that the archive claims.
template <class Stream, class Read>
std::optional<std::string> read_all(Stream* stream, Read read) {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const zip_int64_t count = read(stream, block.data(), block.size())) {
    if (count < 0) return std::nullopt;
    bytes.append(block.data(), static_cast<size_t>(count));
  }
  return bytes;
}

Tensor read_entry(zip_t* archive, zip_uint64_t index) {
  const Owned<zip_file_t> file(zip_fopen_index(archive, index, 0));
  if (!file) fail("{}", zip_strerror(archive));
  const std::optional<std::string> bytes = read_all(file.get(), zip_fread);
  if (!bytes) fail("the archive is damaged: {}", zip_file_strerror(file.get()));
  return decode_npy(*bytes);
}

void add_entry(zip_t* archive, const std::string& name, std::string_view bytes) {
  Owned<zip_source_t> source = source_of(bytes);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_OVERWRITE);
  if (index < 0) fail("cannot store {}: {}", name, zip_strerror(archive));
  std::ignore = source.release();
  zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0);
}

}  // namespace

bool is_npz(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

std::vector<NamedTensor> decode_npz(std::string_view bytes) {
  const Owned<zip_t> archive = open_archive(source_of(bytes).get(), ZIP_RDONLY);
  std::vector<NamedTensor> arrays;
  for (zip_uint64_t i = 0, count = zip_get_num_entries(archive.get(), 0); i < count; ++i) {
    const char* entry = zip_get_name(archive.get(), i, 0);
    if (!entry) fail("the archive is damaged: {}", zip_strerror(archive.get()));
    std::string_view name = entry;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;  // an archiver's own entries
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    arrays.push_back({std::string(name), concerning(entry, [&] { return read_entry(archive.get(), i); })});
  }
  return arrays;
}

std::string encode_npz(const std::vector<NamedTensor>& arrays) {
  std::vector<std::string> contents;
  contents.reserve(arrays.size());  // libzip reads them, where they were, when the archive closes
  const Owned<zip_source_t> memory = source_of({});
  Owned<zip_t> archive = open_archive(memory.get(), ZIP_TRUNCATE);
  for (const auto& [name, tensor] : arrays) {
    add_entry(archive.get(), name + std::string(kSuffix), contents.emplace_back(encode_npy(tensor)));
  }
  if (zip_close(archive.get()) != 0) fail("cannot make the archive: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();

  auto bytes = zip_source_open(memory.get()) == 0 ? read_all(memory.get(), zip_source_read) : std::nullopt;
  if (!bytes) fail("cannot make the archive: {}", zip_error_strerror(zip_source_error(memory.get())));
  return *std::move(bytes);
}

}  // namespace stretto::cli
