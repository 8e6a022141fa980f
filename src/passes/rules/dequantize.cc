// Brings quantised models into one form: float operators with Dequantize nodes right in front, and Quantize nodes right
// behind. The other rules then see the layers that they know.
#include <algorithm>

#include "ir/composites/quantization.h"
#include "passes/coded.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

bool is_exact_product(const Value* x) {
  const auto* quantized = made_by<op::Quantized>(x);
  return quantized != nullptr && quantized->to == DType::kI32 && x->use_count() == 1;
}

/// A constant factor of a product's result as the scale of its weights. Null unless it is one for each column.
Value* as_weight_scale(Builder& b, Value* factor, const op::Quantized& product, const Value* weights) {
  if (factor->constant() == nullptr) return nullptr;
  if (factor->constant()->count() == 1) return b.reshape(factor, {});
  if (factor->size(-1) != factor->constant()->count()) return nullptr;
  Shape shape(weights->rank(), 1);
  shape[column_axis(inner_op(product), weights->rank())] = factor->size(-1);
  return b.reshape(factor, shape);
}

// float(exact_product(a, w)) * (sa * sw)  ->  product(dequantize(a, sa), dequantize(w, sw))
Rule scale_exact_product() {
  const Capture sums;
  const Capture left;
  const Capture right;
  const Pattern real = node<op::Cast>({sums.is(where(is_exact_product))});
  const Pattern of_left = left.is(where([](const Value* x) { return product(x->shape()) == 1; }));
  const Pattern of_right = right.is(any<op::Constant>());
  return {"scale-exact-product", real * shared(of_left * of_right) | real * of_right | real * of_left,
          [=](const Match& m) { return m.root()->dtype() == DType::kF32; },
          [=](Builder& b, const Match& m) -> Value* {
            const auto& quantized = m.op<op::Quantized>(sums);
            std::vector<Coded> operands = coded_operands(quantized, m[sums]->producer()->inputs());
            const auto or_one = [&](Value* x) { return x != nullptr ? x : b.scalar(DType::kF32, 1); };
            operands[kData].scale = b.reshape(or_one(m[left]), {});
            operands[kWeights].scale = as_weight_scale(b, or_one(m[right]), quantized, operands[kWeights].values);
            if (operands[kWeights].scale == nullptr) return nullptr;
            b.set_origin(m[sums]->producer()->origin());
            return b.apply(inner_op(quantized), {dequantize(b, operands[kData]), dequantize(b, operands[kWeights])});
          }};
}

// gather(dequantize(table), indices)  ->  dequantize(gather(table, indices))
Rule gather_before_dequantize() {
  const Capture table;
  const Capture indices;
  return {"gather-before-dequantize", node<op::Gather>({table.is(any<op::Dequantize>()), indices}),
          [=](const Match& m) {
            // A free size of a parameter's own may turn out to be either 1 or the table's.
            const int64_t from_end = m.op<op::Gather>().axis - m[table]->rank();
            return std::ranges::all_of(m[table]->producer()->inputs(), [&](const Value* x) {
              return x->rank() < -from_end || x->size(from_end) == 1 || x->size(from_end) == m[table]->size(from_end);
            });
          },
          [=](Builder& b, const Match& m) {
            const int64_t axis = m.op<op::Gather>().axis;
            const auto gathered = [&](Value* x) -> Value* {
              if (x == nullptr || x->rank() == 0) return x;
              Shape shape = x->shape();
              shape.insert(shape.begin(), m[table]->rank() - x->rank(), 1);
              if (shape[axis] == m[table]->size(axis)) return b.gather(b.reshape(x, shape), m[indices], axis);
              shape.insert(shape.erase(shape.begin() + axis), m[indices]->rank(), 1);
              return b.reshape(x, shape);
            };
            const Coded coded = *dequantized(m[table]);
            return dequantize(b, gathered(coded.values), gathered(coded.scale), gathered(coded.zero_point));
          }};
}

}  // namespace

Rules dequantize_rules() { return {scale_exact_product(), gather_before_dequantize()}; }

}  // namespace stretto::passes
