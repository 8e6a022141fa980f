// A checked reader of the protobuf wire format. Whatever the bytes are, it reads inside them or throws.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/memory.h"

namespace stretto::protobuf {

enum class WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

/// Walks the fields of one message: `while (m.next()) switch (m.field()) ...`. A field that is not read is skipped.
class Reader {
 public:
  explicit Reader(Blob message) : message_(std::move(message)) {}

  /// Moves to the next field, if there is one. Where only its value is cut off, `field()` names it after the throw.
  bool next();
  uint32_t field() const { return field_; }
  WireType wire_type() const { return wire_type_; }

  /// Any varint: an integer, a bool or an enumerator.
  int64_t integer() const;
  uint32_t fixed32() const;
  float float32() const;
  std::string text() const;
  /// Shares the message's storage.
  Blob bytes() const;
  /// Throws where messages nest so deeply that a recursive parser could run out of stack.
  Reader message() const;

  /// One occurrence of a repeated field, packed or not.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

 private:
  void expect(WireType type) const;
  template <typename T>
  void append_fixed(std::vector<T>& values, WireType unpacked) const;

  Blob message_;
  int depth_ = 0;
  uint32_t field_ = 0;
  WireType wire_type_ = WireType::kVarint;
  size_t start_ = 0;  ///< The current field's value lies from here
  size_t end_ = 0;    ///< to here.
};

}  // namespace stretto::protobuf
