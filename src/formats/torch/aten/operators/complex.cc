// Complex tensors, as spectra and rotary embeddings use them. They are pairs of real parts, and are never written to.
#include <algorithm>
#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "formats/torch/aten/views.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

using op::UnaryFn;

struct Parts {
  Value* real;
  Value* imaginary;
};

TensorRef part_of(const Call& c, const Complex& z, int64_t part) {
  return selected_view(c.memory(), z.parts, z.parts.rank() - 1, part);
}

Item joined_parts(Builder& b, const Call& c, const Parts& z) {
  const Shape shape = broadcast(z.real->shape(), z.imaginary->shape());
  return Complex{c.memory().create(stack(b, {b.expand(z.real, shape), b.expand(z.imaginary, shape)}, -1))};
}

/// The type of the parts of a result.
DType part_type(const Call& c) {
  Items operands;
  for (const Key key : {0, 1}) {
    const auto* z = c.item(key).as<Complex>();
    operands.push_back(z != nullptr ? part_of(c, *z, 0) : c.item(key));
  }
  return result_type(operands);
}

Parts parts_of(Builder& b, const Call& c, Key key) {
  if (!c.has(key)) throw invalid("an operand is None");
  const DType dtype = part_type(c);
  const auto* z = c.item(key).as<Complex>();
  if (z == nullptr) return {c.operand(key, dtype), b.scalar(dtype, 0)};
  return {b.cast(c.memory().read(part_of(c, *z, 0)), dtype), b.cast(c.memory().read(part_of(c, *z, 1)), dtype)};
}

/// A view of its own, so that a change of its shape in place leaves the complex tensor as it is.
Result view_as_real(Builder& /*b*/, const Call& c) { return c.apply("aten::alias", {c.item(0).as<Complex>()->parts}); }

Result view_as_complex(Builder& /*b*/, const Call& c) {
  const TensorRef x = c.tensor(0);
  if (provably_different(x.size(-1), 2)) throw invalid("the last size of {} is not 2", to_string(x.shape()));
  Shape shape = x.shape();
  shape.back() = 2;
  return Item(Complex{reshaped_view(c.memory(), x, shape)});
}

template <int Part>
Result part(Builder& /*b*/, const Call& c) {
  return part_of(c, *c.item(0).as<Complex>(), Part);
}

Parts turned(Builder& b, Value* length, Value* angle) {
  return {b.mul(length, b.unary(UnaryFn::kCos, angle)), b.mul(length, b.unary(UnaryFn::kSin, angle))};
}

Value* squared_length(Builder& b, const Parts& z) {
  return b.add(b.mul(z.real, z.real), b.mul(z.imaginary, z.imaginary));
}
Parts conjugated(Builder& b, const Parts& z) { return {z.real, negate(b, z.imaginary)}; }

/// `times` multiplies two real parts.
Parts multiplied(Builder& b, const Parts& x, const Parts& y, const auto& times) {
  return {b.sub(times(x.real, y.real), times(x.imaginary, y.imaginary)),
          b.add(times(x.real, y.imaginary), times(x.imaginary, y.real))};
}

Parts multiplied(Builder& b, const Parts& x, const Parts& y) {
  return multiplied(b, x, y, [&](Value* p, Value* q) { return b.mul(p, q); });
}

Result from_parts(Builder& b, const Call& c) { return joined_parts(b, c, {c.value(0), c.value(1)}); }
Result from_polar(Builder& b, const Call& c) { return joined_parts(b, c, turned(b, c.value(0), c.value(1))); }
Result length(Builder& b, const Call& c) { return b.sqrt(squared_length(b, parts_of(b, c, 0))); }
Result conjugate(Builder& b, const Call& c) { return joined_parts(b, c, conjugated(b, parts_of(b, c, 0))); }

Result angle(Builder& b, const Call& c) {
  const Parts z = parts_of(b, c, 0);
  return angle_of(b, z.imaginary, z.real);
}

Result exponential(Builder& b, const Call& c) {
  const Parts z = parts_of(b, c, 0);
  return joined_parts(b, c, turned(b, b.exp(z.real), z.imaginary));
}

template <op::BinaryFn Fn>
Result sum_or_difference(Builder& b, const Call& c) {
  const Parts x = parts_of(b, c, 0);
  const Parts y = parts_of(b, c, 1);
  return joined_parts(b, c,
                      {b.binary(Fn, x.real, times(b, c, y.real, "alpha")),
                       b.binary(Fn, x.imaginary, times(b, c, y.imaginary, "alpha"))});
}

Result multiply(Builder& b, const Call& c) {
  return joined_parts(b, c, multiplied(b, parts_of(b, c, 0), parts_of(b, c, 1)));
}

Result divide(Builder& b, const Call& c) {
  const Parts y = parts_of(b, c, 1);
  const Parts z = multiplied(b, parts_of(b, c, 0), conjugated(b, y));
  Value* divisor = squared_length(b, y);
  return joined_parts(b, c, {b.div(z.real, divisor), b.div(z.imaginary, divisor)});
}

Result matmul(Builder& b, const Call& c) {
  const auto times = [&](Value* p, Value* q) { return b.matmul(p, q); };
  return joined_parts(b, c, multiplied(b, parts_of(b, c, 0), parts_of(b, c, 1), times));
}

/// One part of a complex tensor, or of each in a list.
Item with_part(const Call& c, const Item& item, int64_t part) {
  if (const auto* z = item.as<Complex>()) return part_of(c, *z, part);
  if (item.elements() == nullptr) return item;
  Items elements = *item.elements();
  for (Item& element : elements) {
    if (const auto* z = element.as<Complex>()) element = part_of(c, *z, part);
  }
  return make_list(std::move(elements));
}

Item paired(Builder& b, const Call& c, const Item& real, const Item& imaginary) {
  if (const auto* tensor = real.as<TensorRef>()) {
    return joined_parts(b, c, {c.memory().read(*tensor), c.memory().read(*imaginary.as<TensorRef>())});
  }
  Items pairs;
  for (size_t i = 0; i < real.elements()->size(); ++i)
    pairs.push_back(paired(b, c, real.elements()->at(i), imaginary.elements()->at(i)));
  return make_list(std::move(pairs));
}

/// An operator that moves or adds up elements does the same to each part.
Result by_parts(Builder& b, const Call& c) {
  Items results;
  for (const int64_t part : {0, 1}) {
    Arguments arguments = c.arguments();
    for (Item& item : arguments.positional) item = with_part(c, item, part);
    for (auto& [name, item] : arguments.keywords) item = with_part(c, item, part);
    results.push_back(call_operator(c.memory(), c.name(), arguments, {}));
  }
  return paired(b, c, results[0], results[1]);
}

Result pad_with_zeros(Builder& b, const Call& c) {
  if (c.real("value") != 0) throw unsupported("a complex tensor is padded only with zeros");
  return by_parts(b, c);
}

Result keep_type(Builder& /*b*/, const Call& c) {
  const Item own = c.apply("prim::dtype", {c.item(0)});
  if (c.has("dtype") && c.size("dtype") != *own.as<Dim>()) throw unsupported("a complex tensor cannot change its type");
  return c.item(0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"view_as_real(Complex self)", view_as_real},
    {"view_as_complex(Tensor self)", view_as_complex},
    {"real(Complex self)", part<0>},
    {"imag(Complex self)", part<1>},
    {"complex(Tensor real, Tensor imag)", from_parts},
    {"polar(Tensor abs, Tensor angle)", from_polar},
    {"abs|absolute(Complex self)", length},
    {"angle(Signal self)", angle},
    {"conj|_conj|conj_physical|_conj_physical(Complex self)", conjugate},
    {"exp(Complex self)", exponential},
    {"add(Any self, Any other, Scalar alpha=1)", sum_or_difference<op::BinaryFn::kAdd>},
    {"sub(Any self, Any other, Scalar alpha=1)", sum_or_difference<op::BinaryFn::kSub>},
    {"mul(Any self, Any other)", multiply},
    {"div(Any self, Any other)", divide},
    {"matmul|mm|bmm(Complex self, Complex other)", matmul},
    {"view|_unsafe_view|reshape(Complex self, int[] size)", by_parts},
    {"reshape|flatten|unflatten|squeeze|unsqueeze|expand|repeat|permute|transpose|t|slice|narrow|select|index|"
     "index_select|flip|roll|split|split_with_sizes|chunk|unbind|alias|detach|clone|contiguous|neg|sum|mean("
     "Complex self, ...)",
     by_parts},
    {"constant_pad_nd(Complex self, int[] pad, Scalar value=0)", pad_with_zeros},
    {"cat|stack(Complex[] tensors, int dim=0)", by_parts},
    {"to(Complex self, Device device, int? dtype=None, bool non_blocking=False, bool copy=False, "
     "int? memory_format=None)",
     keep_type},
    {"to|_to_copy(Complex self, int? dtype=None, int? layout=None, Device? device=None, bool? pin_memory=None, "
     "bool non_blocking=False, bool copy=False, int? memory_format=None)",
     keep_type},
});

}  // namespace

Operators complex_operators() { return kOperators; }

}  // namespace stretto::torch
