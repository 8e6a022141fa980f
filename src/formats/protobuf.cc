#include "formats/protobuf.h"

#include <protozero/varint.hpp>

#include <bit>
#include <cstring>

#include "base/error.h"

namespace stretto::protobuf {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied from the file as they are");

// The limit of Google's own parser, so no file that a framework can read is deeper.
constexpr int kMaxDepth = 100;
constexpr uint64_t kMaxField = (1 << 29) - 1;

Error damaged(std::string_view detail) { return invalid("the file is damaged: {}", detail); }

// Only varints are left to protozero: its pbf_reader asserts on a wrong wire type, and cuts lengths to 32 bits.
uint64_t read_varint(std::span<const std::byte> bytes, size_t& position) {
  const char* first = reinterpret_cast<const char*>(bytes.data());
  const char* cursor = first + position;
  try {
    const uint64_t value = protozero::decode_varint(&cursor, first + bytes.size());
    position = cursor - first;
    return value;
  } catch (const protozero::exception&) {
    throw invalid("the file is cut short or damaged: a number has no end");
  }
}

}  // namespace

bool Reader::next() {
  const std::span<const std::byte> all = message_.bytes();
  if (end_ == all.size()) return false;
  const uint64_t key = read_varint(all, end_);
  if (key >> 3 == 0 || key >> 3 > kMaxField) throw damaged("a field has no valid number");
  field_ = key >> 3;
  wire_type_ = static_cast<WireType>(key & 7);
  start_ = end_;

  uint64_t length = 0;
  switch (wire_type_) {
    case WireType::kVarint: read_varint(all, end_); return true;
    case WireType::kFixed64: length = 8; break;
    case WireType::kFixed32: length = 4; break;
    case WireType::kBytes: length = read_varint(all, start_); break;
    default: throw damaged("a field has no valid type");
  }
  const size_t left = all.size() - start_;
  if (length > left) {
    if (depth_ > 0) throw damaged("a field is longer than the message around it");
    throw invalid("the file is cut short, as by an interrupted download: at least {} bytes should follow its {}",
                  length - left, all.size());
  }
  end_ = start_ + length;
  return true;
}

void Reader::expect(WireType type) const {
  if (wire_type_ != type) throw damaged(fmt::format("field {} has the wrong type", field_));
}

int64_t Reader::integer() const {
  expect(WireType::kVarint);
  size_t position = start_;
  return static_cast<int64_t>(read_varint(message_.bytes(), position));
}

uint32_t Reader::fixed32() const {
  expect(WireType::kFixed32);
  uint32_t value = 0;
  std::memcpy(&value, message_.bytes().data() + start_, sizeof value);
  return value;
}

float Reader::float32() const { return std::bit_cast<float>(fixed32()); }

std::string Reader::text() const {
  expect(WireType::kBytes);
  return {reinterpret_cast<const char*>(message_.bytes().data()) + start_, end_ - start_};
}

Blob Reader::bytes() const {
  expect(WireType::kBytes);
  return message_.slice(start_, end_ - start_);
}

Reader Reader::message() const {
  if (depth_ == kMaxDepth) throw over_limit("the file's messages nest more than {} deep", kMaxDepth);
  Reader inner(bytes());
  inner.depth_ = depth_ + 1;
  return inner;
}

void Reader::append_to(std::vector<int64_t>& values) const {
  if (wire_type_ != WireType::kBytes) expect(WireType::kVarint);
  const std::span<const std::byte> bounded = message_.bytes().first(end_);
  for (size_t position = start_; position < end_;)
    values.push_back(static_cast<int64_t>(read_varint(bounded, position)));
}

template <typename T>
void Reader::append_fixed(std::vector<T>& values, WireType unpacked) const {
  if (wire_type_ != WireType::kBytes) expect(unpacked);
  const size_t length = end_ - start_;
  if (length % sizeof(T) != 0) throw damaged("a list of numbers ends in the middle of one");
  if (length == 0) return;
  const size_t before = values.size();
  values.resize(before + (length / sizeof(T)));
  std::memcpy(values.data() + before, message_.bytes().data() + start_, length);
}

void Reader::append_to(std::vector<float>& values) const { append_fixed(values, WireType::kFixed32); }
void Reader::append_to(std::vector<double>& values) const { append_fixed(values, WireType::kFixed64); }

}  // namespace stretto::protobuf
