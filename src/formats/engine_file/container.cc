#include "formats/engine_file/container.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/atomic_file.h"
#include "base/error.h"
#include "formats/engine_file/engine_file.h"

namespace stretto::engine_file {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array kMagic{'\x89', 'S', 'T', 'R', 'E', 'T', 'T', 'O'};
constexpr uint64_t kVersion = 1;
constexpr int64_t kPage = 4096;
constexpr size_t kChunk = size_t{16} << 20;
constexpr std::array<std::byte, kPage> kZeros{};

/// The first four fields mean the same in every version, so that a later file can be told from a damaged one.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t checksum = 0;  ///< Of all that follows it.
  uint64_t file_size = 0;
  uint64_t version = kVersion;
  uint64_t index_size = 0;
  std::array<uint64_t, 3> reserved{};
};
static_assert(sizeof(Header) == 64 && std::endian::native == std::endian::little);

constexpr size_t kUnchecked = offsetof(Header, file_size);

Bytes padding(uint64_t size, int64_t alignment) {
  return std::span(kZeros).first(round_up(static_cast<int64_t>(size), alignment) - size);
}

Bytes bytes_of(const Tensor& tensor) { return {tensor.bytes(), static_cast<size_t>(tensor.byte_size())}; }

class Checksum {
 public:
  Checksum() {
    XXH3_INITSTATE(&state_);
    XXH3_64bits_reset(&state_);
  }

  void add(Bytes bytes) { XXH3_64bits_update(&state_, bytes.data(), bytes.size()); }
  uint64_t value() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_{};
};

/// Leaves none of the file resident, as runs never need the weights that have a packed form, nor most of a table.
uint64_t checksum_of(const Blob& file) {
  Checksum checksum;
  for (size_t start = kUnchecked; start < file.size(); start += kChunk) {
    const Blob chunk = file.slice(start, std::min(kChunk, file.size() - start));
    checksum.add(chunk.bytes());
    chunk.evict();
  }
  return checksum.value();
}

}  // namespace

uint64_t Weights::add(const Tensor& tensor) {
  const Bytes bytes = bytes_of(tensor);
  if (bytes.empty()) return 0;
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  for (auto [same, end] = by_hash_.equal_range(hash); same != end; ++same) {
    const Bytes other = bytes_of(same->second.tensor);
    if (other.size() == bytes.size() && std::memcmp(other.data(), bytes.data(), bytes.size()) == 0) {
      return same->second.offset;
    }
  }
  const uint64_t offset = size_ + pieces_.emplace_back(padding(size_, kAlignment)).size();
  size_ = offset + pieces_.emplace_back(bytes).size();
  by_hash_.emplace(hash, Placed{tensor, offset});
  return offset;
}

void write_container(const std::string& path, Bytes index, const Weights& weights) {
  Header header{.index_size = index.size()};
  std::vector<Bytes> file{std::as_bytes(std::span(&header, 1)), index, padding(sizeof header + index.size(), kPage)};
  file.insert(file.end(), weights.pieces().begin(), weights.pieces().end());
  for (const Bytes piece : file) header.file_size += piece.size();
  Checksum checksum;
  for (const Bytes& piece : file) checksum.add(piece.subspan(&piece == file.data() ? kUnchecked : 0));
  header.checksum = checksum.value();
  write_atomically(path, file);
}

bool recognizes(const Blob& content) {
  return content.size() >= kMagic.size() && std::memcmp(content.bytes().data(), kMagic.data(), kMagic.size()) == 0;
}

Container open_container(const Blob& content) {
  Header header;
  if (content.size() < sizeof header) throw invalid("the engine file is damaged: it is cut short within its header");
  std::memcpy(&header, content.bytes().data(), sizeof header);
  if (header.file_size != content.size()) {
    throw invalid("the engine file is damaged: it has {} bytes of {}{}", content.size(), header.file_size,
                  content.size() < header.file_size ? ", so it may be cut short" : "");
  }
  if (header.checksum != checksum_of(content)) throw invalid("the engine file is damaged: its checksum does not match");
  if (header.version != kVersion) {
    throw unsupported("the engine file is of version {}, and this Stretto reads only version {}", header.version,
                      kVersion);
  }
  Blob index = content.slice(sizeof header, header.index_size);
  const size_t start = round_up(static_cast<int64_t>(sizeof header + index.size()), kPage);
  return {std::move(index), content.slice(start, content.size() - std::min(start, content.size()))};
}

}  // namespace stretto::engine_file
