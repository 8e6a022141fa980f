// Shape rules of the operators on quantised values.
#include "ir/shape_rules.h"
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {
namespace {

// Far more than any chain has.
constexpr int64_t kMaxOperands = 1024;

void expect_bytes(std::string_view what, DType dtype) {
  if (dtype != DType::kI8 && dtype != DType::kU8) throw invalid("{} must be int8 or uint8, not {}", what, name(dtype));
}

/// Checks the scale and the zero, from `first` on, that serve integers of this type.
void expect_parameters(const Operands& in, size_t first, const Type& integers, bool scaled = true) {
  expect_bytes("a quantised value", integers.dtype);
  if (scaled) {
    expect_dtype("the scale", in[first], DType::kF32);
    expect_broadcasts_to("the scale", in[first].shape, integers.shape);
  } else if (in.optional(first) != nullptr) {
    throw invalid("an exact product takes no scales");
  }
  if (const Type* zero = in.optional(first + 1)) {
    expect_dtype("the zero point", *zero, integers.dtype);
    expect_broadcasts_to("the zero point", zero->shape, integers.shape);
  }
}

void expect_no_parameters(const Operands& in, size_t first) {
  if (in.optional(first) != nullptr || in.optional(first + 1) != nullptr) {
    throw invalid("only int8 and uint8 values take a scale or a zero point");
  }
}

bool is_bare_product(const op::Quantized& op) {
  const auto is_bare = [](const auto* product) {
    return product != nullptr && product->activation.fn == op::UnaryFn::kIdentity;
  };
  return op.operands == 2 && op.block == 0 &&
         (is_bare(std::get_if<op::MatMul>(&op.op)) || is_bare(std::get_if<op::Conv>(&op.op)));
}

/// The weights' type, with one element for each block.
Type by_blocks(const op::Quantized& op, Type weights) {
  const auto* matmul = std::get_if<op::MatMul>(&op.op);
  if (matmul == nullptr || weights.rank() != 2) throw invalid("only the matrix of a MatMul comes in blocks");
  Dim& depth = weights.shape[matmul->transpose_b ? 1 : 0];
  const Dim blocks = floor_div(depth, op.block);
  if (provably_different(blocks * op.block, depth)) {
    throw invalid("blocks of {} do not divide the depth {}", op.block, to_string(depth));
  }
  depth = blocks;
  return weights;
}

}  // namespace

Types infer(const op::Quantize& op, const Operands& in) {
  expect_dtype("the input", in.at_most(3)[0], DType::kF32);
  const Type result{op.to, in[0].shape};
  expect_parameters(in, 1, result);
  return {result};
}

Types infer(const op::Dequantize& /*op*/, const Operands& in) {
  expect_parameters(in.at_most(3), 1, in[0]);
  return {{DType::kF32, in[0].shape}};
}

Types infer(const op::Quantized& op, const Operands& in) {
  if (op.operands < 1 || op.operands > kMaxOperands) throw invalid("an operator cannot have {} operands", op.operands);
  if (op.block < 0) throw invalid("a block cannot have {} elements", op.block);
  in.at_most(op.zero_of(op.operands) + 1);
  const bool exact = op.to == DType::kI32;
  if (exact && !is_bare_product(op)) throw invalid("only a bare product can be exact");

  Types real(op.operands);
  std::vector<const Type*> operands(op.operands);
  for (size_t i = 0; i < real.size(); ++i) {
    const Type* given = in.optional(i);
    if (given == nullptr || (!exact && given->dtype == DType::kF32)) {
      expect_no_parameters(in, op.scale_of(i));
    } else {
      expect_parameters(in, op.scale_of(i), i == kWeights && op.block > 0 ? by_blocks(op, *given) : *given, !exact);
    }
    if (given != nullptr) operands[i] = &(real[i] = {exact ? DType::kI32 : DType::kF32, given->shape});
  }
  const Type result{op.to, infer_types(inner_op(op), operands)[0].shape};
  if (exact || op.to == DType::kF32) {
    expect_no_parameters(in, op.scale_of(op.operands));
  } else {
    expect_parameters(in, op.scale_of(op.operands), result);
  }
  return {result};
}

}  // namespace stretto::shape_rules
