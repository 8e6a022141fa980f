#include "formats/torch/aten/item.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/torch/aten/memory.h"

namespace stretto::torch {
namespace {

constexpr auto kDTypeCodes = std::to_array<std::pair<int64_t, DType>>({{0, DType::kU8},
                                                                       {1, DType::kI8},
                                                                       {2, DType::kI16},
                                                                       {3, DType::kI32},
                                                                       {4, DType::kI64},
                                                                       {5, DType::kF16},
                                                                       {6, DType::kF32},
                                                                       {7, DType::kF64},
                                                                       {11, DType::kBool},
                                                                       {15, DType::kBF16},
                                                                       {27, DType::kU16},
                                                                       {28, DType::kU32},
                                                                       {29, DType::kU64}});

DType widest_like(DType dtype) { return is_float(dtype) ? DType::kF64 : is_integer(dtype) ? DType::kI64 : dtype; }

Value* only_element(Builder& b, Value* x) {
  if (provably_different(product(x->shape()), 1)) {
    throw invalid("a tensor of shape {} cannot be converted to a number", to_string(x->shape()));
  }
  return b.reshape(x, {});
}

}  // namespace

// Out of line, since every use of the variant would otherwise compile them again.
Item::Item(const Item& other) = default;
Item::Item(Item&& other) noexcept = default;
Item& Item::operator=(const Item& other) = default;
Item& Item::operator=(Item&& other) noexcept = default;
Item::~Item() = default;

const Items* Item::elements() const {
  if (const auto* list = as<List>()) return list->items.get();
  const auto* tuple = as<Tuple>();
  return tuple != nullptr ? tuple->items.get() : nullptr;
}

std::optional<DType> Item::number_type() const {
  if (const auto* deferred = as<Deferred>()) return deferred->value.dtype();
  if (is<bool>()) return DType::kBool;
  if (is<Dim>()) return DType::kI64;
  return is<double>() ? std::optional(DType::kF64) : std::nullopt;
}

Item make_list(Items items) { return List{std::make_shared<Items>(std::move(items))}; }

Item make_tuple(Items items) { return Tuple{std::make_shared<const Items>(std::move(items)), nullptr}; }

Item size_list(const Shape& sizes) { return make_list(Items(sizes.begin(), sizes.end())); }

Item make_number(Memory& memory, Value* value) {
  Builder& b = memory.builder();
  const DType dtype = widest_like(value->dtype());
  value = b.cast(only_element(b, value), dtype);
  if (const std::optional<Tensor> known = constant_value(value)) {
    if (dtype == DType::kF64) return known->to_vector<double>()[0];
    const int64_t integer = known->to_vector<int64_t>()[0];
    return dtype == DType::kBool ? Item(integer != 0) : Item(integer);
  }
  if (const std::optional<Shape> sizes = known_sizes(value); sizes && dtype == DType::kI64) return sizes->at(0);
  return Deferred{memory.create(value)};
}

Value* to_scalar(Memory& memory, const Item& number, DType dtype) {
  Builder& b = memory.builder();
  if (const auto* flag = number.as<bool>()) return b.scalar(dtype, *flag ? 1 : 0);
  if (const auto* real = number.as<double>()) return b.scalar(dtype, *real);
  if (const auto* integer = number.as<Dim>()) return b.cast(b.size(*integer), dtype);
  const auto* deferred = number.as<Deferred>();
  const TensorRef* tensor = deferred != nullptr ? &deferred->value : number.as<TensorRef>();
  if (tensor == nullptr) throw invalid("expected a number, not {}", describe(number));
  return b.cast(only_element(b, memory.read(*tensor)), dtype);
}

Dim to_dim(Memory& memory, const Item& number) {
  if (const auto* integer = number.as<Dim>()) return *integer;
  return memory.builder().read_sizes(to_scalar(memory, number, DType::kI64)).at(0);
}

DType dtype_from_code(int64_t code) {
  for (const auto& [number, dtype] : kDTypeCodes) {
    if (number == code) return dtype;
  }
  if (code >= 8 && code <= 10) throw unsupported("complex tensors are not supported here");
  if (code >= 12 && code <= 17) throw unsupported("PyTorch's quantised tensors are not supported");
  throw unsupported("PyTorch's element type number {} is not supported", code);
}

int64_t dtype_code(DType dtype) {
  return std::ranges::find(kDTypeCodes, dtype, &std::pair<int64_t, DType>::second)->first;
}

std::string describe(const Item& item) {
  constexpr std::array kNames{"None",           "bool",   "int",  "float", "number", "str",   "Tensor",
                              "complex Tensor", "device", "list", "tuple", "dict",   "object"};
  static_assert(kNames.size() == std::variant_size_v<Item::Variant>);
  return kNames.at(item.variant().index());
}

}  // namespace stretto::torch
