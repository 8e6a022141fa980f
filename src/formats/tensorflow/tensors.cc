#include "formats/tensorflow/tensors.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/raw_tensor.h"
#include "ir/evaluate.h"

namespace stretto::tensorflow {
namespace {

using protobuf::Reader;

struct ElementType {
  int64_t code;
  std::string_view name;
  std::optional<DType> dtype;
};

constexpr int64_t kComplex64 = 8;
constexpr int64_t kComplex128 = 18;
// A reference to a TensorFlow 1 variable has the code of its elements plus this.
constexpr int64_t kReferenceOffset = 100;
// TensorFlow's own limit.
constexpr size_t kMaxRank = 254;
// A list that is shorter than its tensor stands for one whose last element repeats. Files hold at most 2 GB.
constexpr int64_t kMaxRepeatedElements = int64_t{1} << 28;

constexpr auto kTypes = std::to_array<ElementType>({
    {1, "float32", DType::kF32}, {2, "float64", DType::kF64},   {3, "int32", DType::kI32},
    {4, "uint8", DType::kU8},    {5, "int16", DType::kI16},     {6, "int8", DType::kI8},
    {9, "int64", DType::kI64},   {10, "bool", DType::kBool},    {14, "bfloat16", DType::kBF16},
    {17, "uint16", DType::kU16}, {19, "float16", DType::kF16},  {22, "uint32", DType::kU32},
    {23, "uint64", DType::kU64}, {11, "qint8", DType::kI8},     {12, "quint8", DType::kU8},
    {13, "qint32", DType::kI32}, {15, "qint16", DType::kI16},   {16, "quint16", DType::kU16},
    {7, "string", {}},           {kComplex64, "complex64", {}}, {kComplex128, "complex128", {}},
    {20, "resource", {}},        {21, "variant", {}},
});

const ElementType* find_type(int64_t code) {
  const auto* found =
      std::ranges::find(kTypes, code > kReferenceOffset ? code - kReferenceOffset : code, &ElementType::code);
  return found != kTypes.end() ? found : nullptr;
}

Error too_large(const Ints& shape) { return over_limit("a constant of shape {} is too large", to_string(shape)); }

/// The fields in which a TensorProto may hold its numbers.
struct Numbers {
  Blob content;
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
};

/// `parts` numbers make one element, and the last element repeats to the end.
template <typename T>
Tensor from_list(DType dtype, Ints shape, std::vector<T> values, int64_t parts) {
  const int64_t count = product(shape);
  if (std::ssize(values) % parts != 0 || std::ssize(values) > std::max(count, parts)) {
    throw invalid("a constant of shape {} has {} numbers", to_string(shape), values.size());
  }
  if (values.empty()) values.resize(parts);
  if (count == 0) return {dtype, std::move(shape)};
  if (std::ssize(values) == parts && count > parts) return Tensor::of(dtype, parts == 1 ? Ints{} : Ints{parts}, values);
  if (count - std::ssize(values) > kMaxRepeatedElements) throw too_large(shape);
  while (std::ssize(values) < count) values.push_back(T{values[values.size() - parts]});
  return Tensor::of(dtype, std::move(shape), values);
}

Tensor from_numbers(DType dtype, Ints shape, Numbers numbers, int64_t parts) {
  if (numbers.content.size() > 0) return tensor_from_bytes(dtype, std::move(shape), numbers.content);
  if (dtype == DType::kF32) return from_list(dtype, std::move(shape), std::move(numbers.floats), parts);
  if (dtype == DType::kF64) return from_list(dtype, std::move(shape), std::move(numbers.doubles), parts);
  if (!is_half(dtype)) return from_list(dtype, std::move(shape), std::move(numbers.integers), parts);
  const Tensor bits = from_list(DType::kU16, std::move(shape), std::move(numbers.integers), parts);
  return {dtype, bits.shape(), Blob::copy_of({bits.bytes(), static_cast<size_t>(bits.byte_size())})};
}

}  // namespace

std::optional<DType> find_dtype(int64_t code) {
  const ElementType* type = find_type(code);
  return type != nullptr ? type->dtype : std::nullopt;
}

DType to_dtype(int64_t code) {
  const ElementType* type = find_type(code);
  if (type == nullptr) throw unsupported("TensorFlow's element type {} is not supported", code);
  if (!type->dtype) throw unsupported("tensors of the type {} are not supported here", type->name);
  return *type->dtype;
}

int64_t type_code(DType dtype) { return std::ranges::find(kTypes, std::optional(dtype), &ElementType::dtype)->code; }

std::optional<DType> complex_part(int64_t code) {
  if (code == kComplex64) return DType::kF32;
  return code == kComplex128 ? std::optional(DType::kF64) : std::nullopt;
}

DeclaredShape parse_shape(Reader message) {
  enum : uint32_t { kSize = 1, kDim = 2, kUnknownRank = 3 };
  Ints sizes;
  while (message.next()) {
    if (message.field() == kUnknownRank && message.integer() != 0) return std::nullopt;
    if (message.field() != kDim) continue;
    if (sizes.size() == kMaxRank) throw over_limit("a shape has more than {} axes", kMaxRank);
    int64_t& size = sizes.emplace_back(0);
    for (Reader dim = message.message(); dim.next();) {
      if (dim.field() == kSize) size = std::max<int64_t>(dim.integer(), -1);
    }
    if (size > kMaxSize) throw over_limit("the size {} is too large", size);
  }
  return sizes;
}

bool is_complete(const DeclaredShape& shape) { return shape && !contains(*shape, -1); }

Tensor tensor_from_bytes(DType dtype, Ints shape, const Blob& bytes) {
  if (byte_size(dtype, shape) != static_cast<int64_t>(bytes.size())) {
    throw invalid("a tensor of {} {} is stored in {} bytes", name(dtype), to_string(shape), bytes.size());
  }
  return raw_tensor(dtype, std::move(shape), bytes);
}

Literal parse_literal(const Blob& message) {
  enum : uint32_t {
    kType = 1,
    kShape = 2,
    kContent = 4,
    kFloats = 5,
    kDoubles = 6,
    kInts = 7,
    kStrings = 8,
    kComplexFloats = 9,
    kInt64s = 10,
    kBools = 11,
    kComplexDoubles = 12,
    kHalves = 13,
    kUint32s = 16,
    kUint64s = 17
  };
  Literal literal;
  DeclaredShape shape = Ints();
  Numbers numbers;
  for (Reader m(message); m.next();) {
    switch (m.field()) {
      case kType: literal.type_code = m.integer(); break;
      case kShape: shape = parse_shape(m.message()); break;
      case kContent: numbers.content = m.bytes(); break;
      case kStrings: literal.strings.push_back(m.text()); break;
      case kFloats:
      case kComplexFloats: m.append_to(numbers.floats); break;
      case kDoubles:
      case kComplexDoubles: m.append_to(numbers.doubles); break;
      case kInts:
      case kInt64s:
      case kBools:
      case kHalves:
      case kUint32s:
      case kUint64s: m.append_to(numbers.integers); break;
      default: break;
    }
  }
  if (!shape || !is_complete(shape)) throw invalid("a constant has unknown sizes");
  literal.shape = *shape;
  if (const std::optional<DType> part = complex_part(literal.type_code)) {
    shape->push_back(2);
    literal.elements = from_numbers(*part, *shape, std::move(numbers), 2);
  } else if (const std::optional<DType> dtype = find_dtype(literal.type_code)) {
    literal.elements = from_numbers(*dtype, *shape, std::move(numbers), 1);
  }
  return literal;
}

Tensor all_elements(const Literal& literal) {
  if (!find_dtype(literal.type_code)) return {};
  if (literal.elements.shape() == literal.shape) return literal.elements;
  if (product(literal.shape) > kMaxRepeatedElements) throw too_large(literal.shape);
  return evaluate(op::Expand{to_shape(literal.shape)}, std::vector{literal.elements})[0];
}

}  // namespace stretto::tensorflow
