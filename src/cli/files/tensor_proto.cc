// ONNX's TensorProto, the format of the .pb files in its test data sets.
#include "cli/files/tensor_proto.h"

#include <protozero/pbf_reader.hpp>

#include "cli/failure.h"

namespace stretto::cli {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

enum Field : protozero::pbf_tag_type {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,
};

struct Message {
  std::string name;
  uint64_t data_type = 0;
  Shape dims;
  std::vector<int64_t> integers;
  std::string bytes;  // raw data and floats, which are both little-endian as they stand
  bool external = false;
};

// protozero asserts where a field is read as the wrong wire type, so every read comes after this check.
pbf_reader& expect(pbf_reader& reader, pbf_wire_type type) {
  if (reader.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
  return reader;
}

bool is_packed(const pbf_reader& reader) { return reader.wire_type() == pbf_wire_type::length_delimited; }

void append_integers(pbf_reader& reader, std::vector<int64_t>& values) {
  if (!is_packed(reader)) return values.push_back(expect(reader, pbf_wire_type::varint).get_int64());
  for (const int64_t value : reader.get_packed_int64()) values.push_back(value);
}

template <class T>
void append_bytes(T value, size_t count, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), count);
}

void append_floats(pbf_reader& reader, std::string& bytes) {
  if (is_packed(reader)) {
    bytes += reader.get_bytes();
  } else if (reader.tag() == kFloatData) {
    append_bytes(expect(reader, pbf_wire_type::fixed32).get_fixed32(), sizeof(float), bytes);
  } else {
    append_bytes(expect(reader, pbf_wire_type::fixed64).get_fixed64(), sizeof(double), bytes);
  }
}

Message parse(std::string_view bytes) {
  Message message;
  for (pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    switch (reader.tag()) {
      case kDims: append_integers(reader, message.dims); break;
      case kDataType: message.data_type = expect(reader, pbf_wire_type::varint).get_uint64(); break;
      case kName: message.name = expect(reader, pbf_wire_type::length_delimited).get_string(); break;
      case kRawData: message.bytes = expect(reader, pbf_wire_type::length_delimited).get_bytes(); break;
      case kFloatData:
      case kDoubleData: append_floats(reader, message.bytes); break;
      case kInt32Data:
      case kInt64Data:
      case kUInt64Data: append_integers(reader, message.integers); break;
      case kExternalData: message.external = true; [[fallthrough]];
      default: reader.skip();
    }
  }
  return message;
}

DType to_dtype(uint64_t data_type) {
  switch (data_type) {
    case 1: return DType::kFloat32;
    case 2: return DType::kUInt8;
    case 3: return DType::kInt8;
    case 4: return DType::kUInt16;
    case 5: return DType::kInt16;
    case 6: return DType::kInt32;
    case 7: return DType::kInt64;
    case 9: return DType::kBool;
    case 10: return DType::kFloat16;
    case 11: return DType::kFloat64;
    case 12: return DType::kUInt32;
    case 13: return DType::kUInt64;
    case 16: return DType::kBFloat16;
    default: fail("it is a TensorProto of data type {}, which Stretto does not have", data_type);
  }
}

}  // namespace

std::optional<NamedTensor> decode_tensor_proto(std::string_view bytes) {
  // Protobuf itself stops here, and protozero would truncate a longer length.
  constexpr size_t kLargestMessage = size_t{1} << 31;
  if (bytes.size() > kLargestMessage) return std::nullopt;
  Message message;
  try {
    message = parse(bytes);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  if (message.data_type == 0) return std::nullopt;
  if (message.external) fail("it is a TensorProto whose data lies in another file");

  const DType dtype = to_dtype(message.data_type);
  // Each integer holds one element in its low bytes, the bits of 16-bit floats included.
  for (const int64_t value : message.integers) append_bytes(value, dtype_size(dtype), message.bytes);
  return NamedTensor{message.name, tensor_from_bytes(dtype, message.dims, message.bytes)};
}

}  // namespace stretto::cli
