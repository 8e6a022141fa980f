#include "formats/tensorflow/table.h"

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "base/error.h"
#include "formats/checksums.h"

namespace stretto::tensorflow {
namespace {

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kFooterSize = 48;
// Keys share their beginnings, so a short file could otherwise spell out keys without end.
constexpr size_t kMaxKeyGrowth = 64;

Error damaged(std::string_view detail) { return invalid("the file is damaged: {}", detail); }

template <typename T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Table k gives what a byte adds to the checksum once k more bytes have followed it.
constexpr auto kChecksumTables = [] {
  constexpr uint32_t kCastagnoli = 0x82f63b78;
  std::array<std::array<uint32_t, 256>, sizeof(uint64_t)> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t sum = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) sum = (sum >> 1) ^ ((sum & 1) * kCastagnoli);
      table[byte] = sum;
    }
  }
  return tables;
}();

class Cursor {
 public:
  explicit Cursor(Blob bytes) : bytes_(std::move(bytes)) {}

  bool at_end() const { return position_ == bytes_.size(); }

  Blob take(uint64_t count) {
    if (count > bytes_.size() - position_) throw damaged("an entry is longer than the block around it");
    position_ += count;
    return bytes_.slice(position_ - count, count);
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !at_end(); shift += 7) {
      const auto byte = static_cast<uint64_t>(bytes_.bytes()[position_++]);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw damaged("a number has no end");
  }

 private:
  Blob bytes_;
  size_t position_ = 0;
};

/// Reads the offset and size of a block, and returns its entries without the list of restart points after them.
Blob read_block(const Blob& content, Cursor& handle) {
  constexpr size_t kTrailerSize = 1 + sizeof(uint32_t);
  const uint64_t offset = handle.varint();
  const uint64_t size = handle.varint();
  if (offset > content.size() || size > content.size() || size + kTrailerSize > content.size() - offset) {
    throw damaged("a block lies past its end");
  }
  const std::span<const std::byte> block = content.bytes().subspan(offset);
  if (checksums_matter() && masked_checksum(block.first(size + 1)) != load<uint32_t>(&block[size + 1])) {
    throw damaged("a checksum is wrong");
  }
  if (block[size] != std::byte{0}) throw unsupported("the file is compressed");
  const uint64_t restarts = size >= sizeof(uint32_t) ? load<uint32_t>(&block[size - sizeof(uint32_t)]) : size;
  if ((restarts + 1) * sizeof(uint32_t) > size) throw damaged("a block is too short");
  return content.slice(offset, size - ((restarts + 1) * sizeof(uint32_t)));
}

void for_each_entry(Blob block, const std::function<void(const std::string&, const Blob&)>& visit) {
  std::string key;
  for (Cursor cursor(std::move(block)); !cursor.at_end();) {
    const uint64_t shared = cursor.varint();
    const uint64_t own = cursor.varint();
    const uint64_t value_size = cursor.varint();
    if (shared > key.size()) throw damaged("a key shares more than the one before has");
    key.resize(shared);
    const Blob rest = cursor.take(own);
    key.append(reinterpret_cast<const char*>(rest.bytes().data()), rest.size());
    visit(key, cursor.take(value_size));
  }
}

}  // namespace

bool is_table(const Blob& content) {
  return content.size() >= kFooterSize && load<uint64_t>(content.bytes().last(sizeof kMagic).data()) == kMagic;
}

Table parse_table(const Blob& content) {
  if (!is_table(content)) throw invalid("the file is cut short, or is not a checkpoint's index");
  Cursor footer(content.slice(content.size() - kFooterSize, kFooterSize));
  read_block(content, footer);  // The index of filters, which only speed up searches.
  Table table;
  size_t spelled = 0;
  const auto spend = [&](size_t bytes) {
    spelled += bytes;
    if (spelled / kMaxKeyGrowth > content.size()) throw damaged("its entries are far longer than it is");
  };
  for_each_entry(read_block(content, footer), [&](const std::string& /*last_key*/, const Blob& place) {
    Cursor handle(place);
    const Blob block = read_block(content, handle);
    spend(block.size());
    for_each_entry(block, [&](const std::string& key, const Blob& value) {
      spend(key.size());
      table[key] = value;
    });
  });
  return table;
}

uint32_t masked_checksum(std::span<const std::byte> bytes) {
  constexpr uint32_t kMask = 0xa282ead8;
  const auto& tables = kChecksumTables;
  uint32_t sum = ~0U;
  for (; bytes.size() >= sizeof(uint64_t); bytes = bytes.subspan(sizeof(uint64_t))) {
    const uint64_t word = load<uint64_t>(bytes.data()) ^ sum;
    const auto part = [&](int i) { return tables[7 - i][(word >> (8 * i)) & 0xff]; };
    sum = part(0) ^ part(1) ^ part(2) ^ part(3) ^ part(4) ^ part(5) ^ part(6) ^ part(7);
  }
  for (const std::byte byte : bytes) sum = (sum >> 8) ^ tables[0][(sum ^ static_cast<uint32_t>(byte)) & 0xff];
  return std::rotr(~sum, 15) + kMask;
}

}  // namespace stretto::tensorflow
