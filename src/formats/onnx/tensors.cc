#include "formats/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "formats/raw_tensor.h"

namespace stretto::onnx {
namespace {

// A sparse tensor of a few bytes can claim any size. No dense tensor inside a model file can be larger than this.
constexpr int64_t kMaxDenseBytes = int64_t{1} << 31;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
  int64_t packed_bits = 0;  ///< For an integer that shares its byte.
};

/// By code.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"double", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64", DType::kU64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", std::nullopt, 4},
    {"int4", std::nullopt, 4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", std::nullopt, 2},
    {"int2", std::nullopt, 2},
    {"float6e2m3"},
    {"float6e3m2"},
});

bool is_known(int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

/// The fields of a TensorProto that can hold its elements.
struct Storage {
  std::optional<Blob> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

size_t parse_count(const std::string& text) {
  size_t value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc() || end != text.data() + text.size()) throw invalid("{} is no count of bytes", quote(text));
  return value;
}

Blob external_bytes(std::map<std::string, std::string> keys, int64_t size, SideFiles& files) {
  try {
    const Blob& file = files.open(keys["location"]);
    const size_t length = keys["length"].empty() ? 0 : parse_count(keys["length"]);
    return file.slice(keys["offset"].empty() ? 0 : parse_count(keys["offset"]), length > 0 ? length : size);
  } catch (const Error& error) {
    throw error.within("its external data file " + quote(keys["location"]));
  }
}

template <typename T>
Tensor from_list(DType dtype, const Ints& shape, const std::vector<T>& values) {
  // Checked before anything is allocated for a shape that the file may only claim.
  if (product(shape) != std::ssize(values)) {
    throw invalid("the shape {} does not suit the {} stored", to_string(shape), plural(std::ssize(values), "value"));
  }
  return Tensor::of(dtype, shape, values);
}

Tensor decode(DType dtype, const Ints& shape, Storage storage, SideFiles& files) {
  const int64_t size = byte_size(dtype, shape);
  if (storage.is_external) storage.raw = external_bytes(std::move(storage.external), size, files);
  if (storage.raw) return raw_tensor(dtype, shape, *storage.raw);
  if (dtype == DType::kF32) return from_list(dtype, shape, storage.floats);
  if (dtype == DType::kF64) return from_list(dtype, shape, storage.doubles);
  if (!is_half(dtype)) return from_list(dtype, shape, storage.integers);
  const Tensor bits = from_list(DType::kU16, shape, storage.integers);
  return {dtype, shape, Blob::copy_of({bits.bytes(), static_cast<size_t>(size)})};
}

Tensor decode_packed(const ElementType& type, const Ints& shape, Storage storage, SideFiles& files) {
  const DType dtype = type.name.starts_with('u') ? DType::kU8 : DType::kI8;
  const int64_t bytes = ceil_div(byte_size(dtype, shape), 8 / type.packed_bits);
  return unpack_bits(decode(DType::kU8, {bytes}, std::move(storage), files), type.packed_bits, dtype, shape);
}

/// `indices` holds a position in the flattened tensor for each value, or a row of coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Ints& shape) {
  if (byte_size(values.dtype(), shape) > kMaxDenseBytes) {
    throw over_limit("a sparse tensor of shape {} is too large to be made dense", to_string(shape));
  }
  const Ints extents = indices.rank() == 2 ? shape : Ints{product(shape)};
  const Ints coordinates = indices.to_vector<int64_t>();
  if (std::ssize(coordinates) != checked_mul(values.count(), std::ssize(extents))) {
    throw invalid("the indices {} do not suit {}", to_string(indices.shape()), plural(values.count(), "value"));
  }
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  const int64_t width = size_of(values.dtype());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*coordinate < 0 || *coordinate >= extent) throw invalid("the index {} is out of range", *coordinate);
      position = (position * extent) + *coordinate++;
    }
    std::copy_n(values.bytes() + (i * width), width, dense.mutable_bytes() + (position * width));
  }
  return dense;
}

}  // namespace

std::optional<DType> find_dtype(int64_t code) { return is_known(code) ? kElementTypes[code].dtype : std::nullopt; }

DType to_dtype(int64_t code) {
  if (const std::optional<DType> dtype = find_dtype(code)) return *dtype;
  if (!is_known(code)) throw unsupported("the element type numbered {} is not supported", code);
  throw unsupported("the element type {} is not supported", kElementTypes[code].name);
}

int64_t type_code(DType dtype) {
  return std::ranges::find(kElementTypes, std::optional(dtype), &ElementType::dtype) - kElementTypes.begin();
}

const Tensor& StoredTensor::get() const {
  to_dtype(type_code);
  return elements;
}

bool StoredTensor::is_widened() const { return is_known(type_code) && kElementTypes[type_code].packed_bits > 0; }

Tensor unpack_bits(const Tensor& bytes, int64_t bits, DType dtype, Ints shape) {
  Tensor numbers(dtype, std::move(shape));
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.bytes());
  auto* to = reinterpret_cast<uint8_t*>(numbers.mutable_bytes());
  const int mask = (1 << bits) - 1;
  const int sign = dtype == DType::kI8 ? 1 << (bits - 1) : 0;
  for (int64_t i = 0, bit = 0, count = numbers.count(); i < count; ++i, bit += bits) {
    to[i] = static_cast<uint8_t>((((from[bit / 8] >> (bit % 8)) & mask) ^ sign) - sign);
  }
  return numbers;
}

std::pair<std::string, std::string> parse_entry(protobuf::Reader message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.field() == 1) entry.first = message.text();
    if (message.field() == 2) entry.second = message.text();
  }
  return entry;
}

StoredTensor parse_tensor(protobuf::Reader message, SideFiles& files) {
  StoredTensor tensor;
  Ints shape;
  Storage storage;
  while (message.next()) {
    switch (message.field()) {
      case 1: message.append_to(shape); break;
      case 2: tensor.type_code = message.integer(); break;
      case 4: message.append_to(storage.floats); break;
      case 5:  // int32_data, int64_data and uint64_data
      case 7:
      case 11: message.append_to(storage.integers); break;
      case 8: tensor.name = message.text(); break;
      case 9: storage.raw = message.bytes(); break;
      case 10: message.append_to(storage.doubles); break;
      case 13: storage.external.insert(parse_entry(message.message())); break;
      case 14: storage.is_external = message.integer() == 1; break;
      default: break;
    }
  }
  try {
    if (const auto dtype = find_dtype(tensor.type_code)) {
      tensor.elements = decode(*dtype, shape, std::move(storage), files);
    } else if (tensor.is_widened()) {
      tensor.elements = decode_packed(kElementTypes[tensor.type_code], shape, std::move(storage), files);
    }
  } catch (const Error& error) {
    throw error.within("tensor " + quote(tensor.name));
  }
  return tensor;
}

StoredTensor parse_sparse_tensor(protobuf::Reader message, SideFiles& files) {
  StoredTensor values;
  StoredTensor indices;
  Ints shape;
  while (message.next()) {
    switch (message.field()) {
      case 1: values = parse_tensor(message.message(), files); break;
      case 2: indices = parse_tensor(message.message(), files); break;
      case 3: message.append_to(shape); break;
      default: break;
    }
  }
  try {
    if (values.elements) values.elements = densify(values.elements, indices.get(), shape);
  } catch (const Error& error) {
    throw error.within("sparse tensor " + quote(values.name));
  }
  return values;
}

}  // namespace stretto::onnx
