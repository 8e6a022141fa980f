// What a program can ask about a tensor and about its surroundings.
#include <array>

#include "formats/torch/aten/layouts.h"
#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

Shape shape_of(const Call& c, Key key = 0) {
  const auto* complex = c.item(key).as<Complex>();
  if (complex == nullptr) return c.tensor(key).shape();
  return {complex->parts.shape().begin(), complex->parts.shape().end() - 1};
}

Item all_or_one(const Call& c, const Shape& list) {
  return c.has("dim") ? Item(list[normalize_axis(c.integer("dim"), std::ssize(list))]) : size_list(list);
}

Result size(Builder& /*b*/, const Call& c) { return all_or_one(c, shape_of(c)); }
Result stride(Builder& /*b*/, const Call& c) { return all_or_one(c, c.tensor(0).layout().strides); }
Result storage_offset(Builder& /*b*/, const Call& c) { return Item(c.tensor(0).layout().offset); }
Result rank(Builder& /*b*/, const Call& c) { return Item(std::ssize(shape_of(c))); }
Result element_count(Builder& /*b*/, const Call& c) { return Item(product(shape_of(c))); }
Result length(Builder& /*b*/, const Call& c) { return Item(c.tensor(0).size(0)); }
Result shape_as_tensor(Builder& b, const Call& c) { return b.sizes(shape_of(c)); }
Result element_size(Builder& /*b*/, const Call& c) { return Item(size_of(c.tensor(0).dtype())); }
Result device(Builder& /*b*/, const Call& /*c*/) { return Item(Device{}); }
Result is_complex(Builder& /*b*/, const Call& c) { return Item(c.item(0).is<Complex>()); }

Result dtype(Builder& /*b*/, const Call& c) {
  // The codes of the complex types follow those of their parts at this distance.
  constexpr int64_t kComplexOffset = 3;
  const auto* complex = c.item(0).as<Complex>();
  return Item(complex != nullptr ? dtype_code(complex->parts.dtype()) + kComplexOffset
                                 : dtype_code(c.tensor(0).dtype()));
}

Result common_dtype(Builder& /*b*/, const Call& c) { return Item(dtype_code(result_type({c.item(0), c.item(1)}))); }

Result is_floating_point(Builder& /*b*/, const Call& c) {
  return Item(!c.item(0).is<Complex>() && is_float(c.tensor(0).dtype()));
}

Result is_contiguous(Builder& /*b*/, const Call& c) {
  return Item(is_dense(c.tensor(0), order_for_format(c.integer("memory_format"), c.tensor(0))));
}

template <auto Answer>
Result always(Builder& /*b*/, const Call& /*c*/) {
  return Item(Answer);
}

Result nothing(Builder& /*b*/, const Call& /*c*/) { return Item(); }

Item nested_list(Builder& b, Memory& memory, Value* x) {
  if (x->rank() == 0) return make_number(memory, x);
  Items items;
  const int64_t count = b.assume_constant(x->size(0), "the length of the list");
  for (int64_t i = 0; i < count; ++i) items.push_back(nested_list(b, memory, slice_at(b, x, 0, i)));
  return make_list(std::move(items));
}

Result to_list(Builder& b, const Call& c) {
  Dim count = 1;
  for (const Dim& size : shape_of(c)) count = count * max(size, 1);
  if (b.assume_constant(count, "the length of the list") > kMaxParts) {
    throw over_limit("a list of more than {} numbers is too long", kMaxParts);
  }
  return nested_list(b, c.memory(), c.value(0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"size|sym_size|prim::shape(Signal self, int? dim=None)", size},
    {"stride|sym_stride(Tensor self, int? dim=None)", stride},
    {"storage_offset|sym_storage_offset(Tensor self)", storage_offset},
    {"dim(Signal self)", rank},
    {"numel|sym_numel(Signal self)", element_count},
    {"len(Tensor t)", length},
    {"_shape_as_tensor(Tensor self)", shape_as_tensor},
    {"element_size(Tensor self)", element_size},
    {"prim::dtype(Signal a)", dtype},
    {"result_type(Operand tensor, Operand other)", common_dtype},
    {"prim::device(Signal a)", device},
    {"prim::layout(Signal a)", always<0>},
    {"get_device(Signal self)", always<-1>},
    {"is_floating_point(Signal self)", is_floating_point},
    {"is_complex(Signal self)", is_complex},
    {"is_contiguous|sym_is_contiguous(Tensor self, int memory_format=0)", is_contiguous},
    {"prim::is_cpu(Signal a)", always<true>},
    {"prim::is_cuda|prim::is_xpu|prim::is_mps|prim::is_meta|prim::is_mkldnn(Signal a)", always<false>},
    {"prim::is_sparse|prim::is_quantized|prim::is_nested|prim::requires_grad(Signal a)", always<false>},
    {"is_grad_enabled|is_autocast_enabled|is_autocast_cpu_enabled(...)", always<false>},
    {"prim::tolist(Tensor self, ...)", to_list},
    // Hints for PyTorch's compilers, and checks on which no result depends.
    {"sym_constrain_range|sym_constrain_range_for_size|_assert_tensor_metadata|_assert_async(...)", nothing},
});

}  // namespace

Operators property_operators() { return kOperators; }

}  // namespace stretto::torch
