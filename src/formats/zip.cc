// The layout is that of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "formats/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/checksums.h"

namespace stretto {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryHeader = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr std::string_view kDataDescriptor = "PK\7\10";
constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kDirectoryEndSize = 22;
constexpr size_t kZip64LocatorSize = 20;
constexpr size_t kMaxCommentSize = 0xffff;

constexpr uint64_t kSeeZip64 = 0xffffffff;
constexpr uint64_t kZip64Field = 1;
constexpr uint64_t kEncrypted = 1;
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
// Deflate cannot shrink data by more than this, so a larger claim is false.
constexpr uint64_t kMaxRatio = 1032;

Error damaged(std::string_view why) { return invalid("the zip archive is damaged or cut short: {}", why); }

class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { take(offset); }

  bool at_end() const { return rest_.empty(); }
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw damaged("a record reaches past its end");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  /// Little-endian.
  uint64_t number(size_t size) {
    const std::string_view bytes = take(size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    return value;
  }
  void expect(std::string_view signature) {
    if (take(signature.size()) != signature) throw damaged("a record is not where the directory puts it");
  }

 private:
  std::string_view rest_;
};

struct Directory {
  uint64_t count, offset;
};

Directory find_directory(std::string_view bytes) {
  const size_t tail = bytes.size() - std::min(bytes.size(), kDirectoryEndSize + kMaxCommentSize);
  const size_t found = bytes.substr(tail).rfind(kDirectoryEnd);
  if (found == std::string_view::npos) throw damaged("the directory at its end is missing");
  const size_t end = tail + found;
  if (end >= kZip64LocatorSize && bytes.substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    Cursor record(bytes, Cursor(bytes, end - kZip64LocatorSize + 8).number(8));
    record.expect(kZip64End);
    record.take(28);
    const uint64_t count = record.number(8);
    record.take(8);
    return {count, record.number(8)};
  }
  return {Cursor(bytes, end + 10).number(2), Cursor(bytes, end + 16).number(4)};
}

// Those of the numbers that did not fit their place follow in an extra field, in this order.
void widen(std::string_view extra, std::initializer_list<uint64_t*> numbers) {
  if (std::ranges::none_of(numbers, [](const uint64_t* number) { return *number == kSeeZip64; })) return;
  for (Cursor fields(extra); !fields.at_end();) {
    const uint64_t id = fields.number(2);
    Cursor field(fields.take(fields.number(2)));
    if (id != kZip64Field) continue;
    for (uint64_t* number : numbers) {
      if (*number == kSeeZip64) *number = field.number(8);
    }
    return;
  }
}

std::string normalize(std::string_view name) {
  std::string result(name.substr(name.starts_with("./") ? 2 : 0));
  std::ranges::replace(result, '\\', '/');
  return result;
}

Blob inflate_all(std::string_view packed, uint64_t size) {
  if (size / kMaxRatio > packed.size()) throw damaged("an entry claims an impossible size");
  count_decompressed(size);
  std::shared_ptr<std::byte> data = allocate(static_cast<int64_t>(size));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw over_limit("out of memory: cannot unpack the archive");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end_stream(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(data.get());
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr uint64_t kStep = uint64_t{16} << 20;
    check_interrupt();
    stream.avail_in = static_cast<uInt>(std::min(packed.size() - stream.total_in, kStep));
    stream.avail_out = static_cast<uInt>(std::min(size - stream.total_out, kStep));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || stream.total_out != size) throw damaged("an entry cannot be unpacked");
  return {std::move(data), size};
}

}  // namespace

std::string_view text_of(const Blob& blob) { return {reinterpret_cast<const char*>(blob.bytes().data()), blob.size()}; }

bool is_zip(const Blob& content) { return text_of(content).starts_with(kLocalHeader); }

std::vector<std::string> leading_zip_names(const Blob& content) {
  std::vector<std::string> names;
  std::string_view rest = text_of(content);
  while (rest.size() >= kLocalHeaderSize && rest.starts_with(kLocalHeader)) {
    const uint64_t packed_size = Cursor(rest, 18).number(4);
    const uint64_t name_size = Cursor(rest, 26).number(2);
    const uint64_t whole = kLocalHeaderSize + name_size + Cursor(rest, 28).number(2) + packed_size;
    names.push_back(normalize(rest.substr(kLocalHeaderSize, name_size)));
    rest.remove_prefix(std::min<uint64_t>(whole, rest.size()));
    if (rest.starts_with(kDataDescriptor)) rest.remove_prefix(std::min(rest.find(kLocalHeader), rest.size()));
  }
  return names;
}

ZipArchive::ZipArchive(Blob content) : content_(std::move(content)) {
  const Directory directory = find_directory(text_of(content_));
  Cursor cursor(text_of(content_), directory.offset);
  for (uint64_t i = 0; i < directory.count; ++i) {
    cursor.expect(kDirectoryHeader);
    Entry entry{};
    cursor.take(4);  // Versions.
    entry.flags = cursor.number(2);
    entry.method = cursor.number(2);
    cursor.take(4);  // Time and date.
    entry.checksum = cursor.number(4);
    entry.packed_size = cursor.number(4);
    entry.size = cursor.number(4);
    const uint64_t name_size = cursor.number(2);
    const uint64_t extra_size = cursor.number(2);
    const uint64_t comment_size = cursor.number(2);
    cursor.take(8);  // Disk and attributes.
    entry.header_offset = cursor.number(4);
    std::string name = normalize(cursor.take(name_size));
    widen(cursor.take(extra_size), {&entry.size, &entry.packed_size, &entry.header_offset});
    cursor.take(comment_size);
    if (!name.ends_with('/') && !name.starts_with("__MACOSX/")) entries_.insert_or_assign(std::move(name), entry);
  }
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

Blob ZipArchive::read(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw invalid("the archive lacks {}", quote(name));
  const Entry& entry = found->second;
  if ((entry.flags & kEncrypted) != 0) throw unsupported("{} is encrypted in the archive", quote(name));

  const std::string_view bytes = text_of(content_);
  Cursor header(bytes, entry.header_offset);
  header.expect(kLocalHeader);
  header.take(22);
  const uint64_t name_size = header.number(2);
  header.take(name_size + header.number(2));
  const std::string_view packed = header.take(entry.packed_size);
  // Checking a stored entry's sum would read every weight of a model once more.
  if (entry.method == kStored) return content_.slice(packed.data() - bytes.data(), packed.size());
  if (entry.method != kDeflated) {
    throw unsupported("{} is compressed by zip method {}; only deflate is read", quote(name), entry.method);
  }
  Blob data = inflate_all(packed, entry.size);
  if (checksums_matter() &&
      crc32_z(0, reinterpret_cast<const Bytef*>(data.bytes().data()), data.size()) != entry.checksum) {
    throw damaged(fmt::format("the checksum of {} is wrong", quote(name)));
  }
  return data;
}

ZipArchive ZipArchive::within(std::string_view folder) const {
  ZipArchive inner;
  inner.content_ = content_;
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(folder)) inner.entries_.emplace(name.substr(folder.size()), entry);
  }
  return inner;
}

std::optional<std::string> ZipArchive::folder_of(std::string_view name) const {
  std::optional<std::string> best;
  for (const auto& [path, entry] : entries_) {
    if (!path.ends_with(name)) continue;
    std::string folder = path.substr(0, path.size() - name.size());
    if (!folder.empty() && !folder.ends_with('/')) continue;
    if (!best || std::ranges::count(folder, '/') < std::ranges::count(*best, '/')) best = std::move(folder);
  }
  return best;
}

}  // namespace stretto
