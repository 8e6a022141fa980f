// Copies, and changes of type, device and memory format. Which of them share storage matters to later writes.
#include <array>

#include "formats/torch/aten/layouts.h"
#include "formats/torch/aten/operators/shared.h"

namespace stretto::torch {
namespace {

Ints wanted_order(const Call& c) {
  return c.has("memory_format") ? order_for_format(c.integer("memory_format"), c.tensor(0)) : memory_order(c.tensor(0));
}

TensorRef copy_as(Builder& b, const Call& c, DType dtype) {
  if (c.has("layout") && c.integer("layout") != 0) throw unsupported("sparse tensors are not supported");
  return c.memory().create(b.cast(c.value(0), dtype), wanted_order(c));
}

/// The tensor itself, where nothing about it is to change.
TensorRef convert(Builder& b, const Call& c, DType dtype) {
  const TensorRef x = c.tensor(0);
  const bool is_laid_out = wanted_order(c) == memory_order(x) && (!c.has("layout") || c.integer("layout") == 0);
  return dtype == x.dtype() && is_laid_out && !c.flag("copy") ? x : copy_as(b, c, dtype);
}

/// Nothing unless the wanted type is a complex one.
std::optional<Item> as_complex(Builder& b, const Call& c) {
  // In c10::ScalarType, these follow float16, float32 and float64.
  constexpr int64_t kFirstComplex = 8;
  constexpr std::array kParts{DType::kF16, DType::kF32, DType::kF64};
  const Dim code = c.has("dtype") ? c.size("dtype") : Dim(0);
  const size_t index = code.is_constant() ? code.value() - kFirstComplex : kParts.size();
  if (index >= kParts.size()) return std::nullopt;
  Value* real = b.cast(c.value(0), kParts.at(index));
  return c.apply("aten::complex", {c.memory().create(real), c.memory().create(b.scalar(real->dtype(), 0))});
}

Result to(Builder& b, const Call& c) {
  if (const std::optional<Item> complex = as_complex(b, c)) return *complex;
  return convert(b, c, c.dtype_or(c.tensor(0).dtype()));
}

Result clone(Builder& b, const Call& c) {
  if (const std::optional<Item> complex = as_complex(b, c)) return *complex;
  return copy_as(b, c, c.dtype_or(c.tensor(0).dtype()));
}

Result to_type_of(Builder& b, const Call& c) { return convert(b, c, c.tensor("other").dtype()); }

template <DType To>
Result cast_to(Builder& b, const Call& c) {
  return convert(b, c, To);
}

Result contiguous(Builder& b, const Call& c) {
  const TensorRef x = c.tensor(0);
  return is_dense(x, wanted_order(c)) ? x : copy_as(b, c, x.dtype());
}

/// The source in the type and shape of the destination.
Result copy(Builder& b, const Call& c) {
  const TensorRef destination = c.tensor(0);
  Value* source = c.operand(1, destination.dtype());
  if (source->rank() > destination.rank()) source = b.squeeze(source, iota(0, source->rank() - destination.rank()));
  return c.memory().create(b.expand(source, destination.shape()), memory_order(destination));
}

/// Only the cases that leave no element undefined.
Result resize(Builder& b, const Call& c) {
  const Shape shape = c.sizes("size");
  const TensorRef x = c.tensor(0);
  if (product(x.shape()) == 0) return b.full(x.dtype(), shape, 0);
  if (provably_less(product(x.storage()->type.shape), product(shape)))
    throw unsupported("a tensor cannot grow in place");
  return c.apply("aten::as_strided",
                 {x, size_list(shape), size_list(dense_layout(shape, iota(0, std::ssize(shape))).strides)});
}

Result resize_in_place(Builder& b, const Call& c) {
  const Result resized = resize(b, c);
  const auto* view = resized.item.as<TensorRef>();
  c.memory().redirect(c.tensor(0), view != nullptr ? *view : c.memory().create(resized.values.at(0)));
  return c.item(0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"to(Tensor self, int? dtype=None, bool non_blocking=False, bool copy=False, int? memory_format=None)", to},
    {"to(Tensor self, Device? device, int? dtype=None, bool non_blocking=False, bool copy=False, "
     "int? memory_format=None)",
     to},
    {"to(Tensor self, int? dtype=None, int? layout=None, Device? device=None, bool? pin_memory=None, "
     "bool non_blocking=False, bool copy=False, int? memory_format=None)",
     to},
    {"to(Tensor self, bool non_blocking, bool copy=False)", to},
    {"to|type_as(Tensor self, Tensor other, bool non_blocking=False, bool copy=False, int? memory_format=None)",
     to_type_of},
    {"as_tensor(Tensor data, int? dtype=None, Device? device=None)", to},
    {"prims::convert_element_type(Tensor a, int dtype)", clone},
    {"_to_copy(Tensor self, int? dtype=None, int? layout=None, Device? device=None, bool? pin_memory=None, "
     "bool non_blocking=False, int? memory_format=None)",
     clone},
    {"clone(Tensor self, int? memory_format=None)", clone},
    {"contiguous(Tensor self, int memory_format=0)", contiguous},
    {"copy(Tensor self, Operand src, bool non_blocking=False)", copy},
    {"resize(Tensor self, int[] size, int? memory_format=None)", resize},
    {"resize_(Tensor self, int[] size, int? memory_format=None)", resize_in_place},
    {"_cast_Byte(Tensor self, bool non_blocking=False)", cast_to<DType::kU8>},
    {"_cast_Int(Tensor self, bool non_blocking=False)", cast_to<DType::kI32>},
    {"_cast_Long(Tensor self, bool non_blocking=False)", cast_to<DType::kI64>},
    {"_cast_Half(Tensor self, bool non_blocking=False)", cast_to<DType::kF16>},
    {"_cast_Float(Tensor self, bool non_blocking=False)", cast_to<DType::kF32>},
    {"_cast_Double(Tensor self, bool non_blocking=False)", cast_to<DType::kF64>},
    {"cpu|cuda|lift_fresh|positive|resolve_conj|resolve_neg|requires_grad_(Signal self, ...)", first_argument},
});

}  // namespace

Operators conversion_operators() { return kOperators; }

}  // namespace stretto::torch
