// The operators that ONNX Runtime's quantisers write, each as the float operator that it stands for.
#include <array>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/shared.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/tensors.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/quantization.h"

namespace stretto::onnx {
namespace {

/// The integers at input `first`, whose scale and zero point follow them.
Value* real_input(Builder& b, const Call& node, size_t first) {
  return dequantize(b, node.input(first), node.scalar(first + 1), node.optional_scalar(first + 2));
}

/// On the grid whose scale is input `scale`, in the type of input `like`.
Value* quantized_result(Builder& b, const Call& node, Value* y, size_t scale, size_t like = 0) {
  return quantize(b, y, node.scalar(scale), node.optional_scalar(scale + 1), node.input(like)->dtype());
}

template <op::BinaryFn Fn>
Items binary(Builder& b, const Call& node) {
  return quantized_result(b, node, b.binary(Fn, real_input(b, node, 0), real_input(b, node, 3)), 6);
}

Items sigmoid(Builder& b, const Call& node) { return quantized_result(b, node, b.sigmoid(real_input(b, node, 0)), 3); }

Items leaky_relu(Builder& b, const Call& node) {
  const op::Unary function{op::UnaryFn::kLeakyRelu, node.real("alpha", 0.01F)};
  return quantized_result(b, node, b.unary(function, real_input(b, node, 0)), 3);
}

Items softmax(Builder& b, const Call& node) {
  Value* x = real_input(b, node, 0);
  const int64_t axis = normalize_axis(node.integer("axis", -1), x->rank());
  Shape rows = x->shape();
  if (node.integer("opset") < 13) {
    rows[axis] = product(std::span(rows).subspan(axis));
    rows.resize(axis + 1);
  }
  return quantized_result(b, node, b.reshape(b.softmax(b.reshape(x, rows), axis), x->shape()), 3);
}

Items choose(Builder& b, const Call& node) {
  return quantized_result(b, node, b.select(node.input(0), real_input(b, node, 1), real_input(b, node, 4)), 7, 1);
}

Items concat(Builder& b, const Call& node) {
  Values parts{real_input(b, node, 2)};
  for (size_t first = 5; first < node.items().size(); first += 3) parts.push_back(real_input(b, node, first));
  return quantized_result(b, node, b.concat(parts, node.integer("axis")), 0, 2);
}

/// What a float operator with the node's attributes makes of other inputs.
Items as_float(Builder& b, const Call& node, std::string_view kind, const Values& inputs) {
  Items items;
  for (Value* input : inputs) items.push_back(input != nullptr ? Item(input) : Item());
  return find_converter(kind)(b, Call(node.scope(), node.proto(), items));
}

Value* first_of(const Items& outputs) { return expect_tensor(outputs.at(0), "the result"); }

Value* pooled(Builder& b, const Call& node, std::string_view kind) {
  const bool channels_last = node.flag("channels_last");
  Value* x = real_input(b, node, 0);
  Value* y = first_of(as_float(b, node, kind, {channels_last ? b.to_channels_first(x) : x}));
  return quantized_result(b, node, channels_last ? b.to_channels_last(y) : y, 3);
}

Items average_pool(Builder& b, const Call& node) { return pooled(b, node, "AveragePool"); }
Items global_average_pool(Builder& b, const Call& node) { return pooled(b, node, "GlobalAveragePool"); }

Items gemm(Builder& b, const Call& node) {
  Value* weights = node.input(3);
  const auto by_column = [&](Value* x) { return spread_parameter(b, x, weights, node.flag("transB") ? 0 : 1); };
  Value* right = dequantize(b, weights, by_column(node.input(4)), by_column(node.optional(5)));
  Value* y = first_of(as_float(b, node, "Gemm", {real_input(b, node, 0), right}));
  if (Value* bias = node.optional(6)) {
    Value* unit = scaled(b, b.mul(node.scalar(1), node.input(4)), node.real("alpha", 1));
    y = b.add(y, b.mul(b.cast(bias, DType::kF32), unit));
  }
  if (node.optional(7) == nullptr) return y;
  return quantized_result(b, node, y, 7, node.optional(8) != nullptr ? 8 : 0);
}

Items attention(Builder& b, const Call& node) {
  Value* x = dequantize(b, node.input(0), node.scalar(3), node.optional_scalar(6));
  Value* weights = dequantize(b, node.input(1), node.input(4), node.optional(7));
  return as_float(b, node, "com.microsoft::Attention", {x, weights, node.input(2), node.optional(5), node.optional(8)});
}

Items embed_layer_norm(Builder& b, const Call& node) {
  Values inputs{node.input(0), node.optional(1)};
  for (size_t i = 2; i <= 6; ++i) {
    Value* table = node.optional(i);
    inputs.push_back(table != nullptr ? dequantize(b, table, node.scalar(i + 6), node.optional_scalar(i + 11))
                                      : nullptr);
  }
  inputs.push_back(node.optional(7));
  return as_float(b, node, "com.microsoft::EmbedLayerNormalization", inputs);
}

/// Runs in float32, and so is closer to the float model than ONNX Runtime, which also rounds the input and the state.
Items dynamic_lstm(Builder& b, const Call& node) {
  const auto weights = [&](size_t index, size_t scale) {
    const auto by_gate = [&](Value* x) { return b.unsqueeze(x, x->rank() == 1 ? Ints{1, 2} : Ints{1}); };
    return b.move_axis(dequantize(b, node.input(index), by_gate(node.input(scale)), by_gate(node.input(scale + 1))), 1,
                       2);
  };
  Values inputs{node.input(0), weights(1, 8), weights(2, 10)};
  for (size_t i = 3; i <= 7; ++i) inputs.push_back(node.optional(i));
  return as_float(b, node, "LSTM", inputs);
}

/// Rows of `count` numbers from a constant that has each row packed into whole bytes.
Value* unpacked_rows(Builder& b, const Value* packed, int64_t rows, int64_t count, int64_t bits) {
  const std::optional<Tensor> bytes = constant_value(packed);
  if (!bytes) throw unsupported("the packed weights and zero points must be constants");
  const int64_t row_bytes = ceil_div(checked_mul(count, bits), 8);
  if (bytes->dtype() != DType::kU8 || bytes->count() != checked_mul(rows, row_bytes)) {
    throw invalid("{} does not hold {} rows of {} numbers of {} bits", describe(*bytes), rows, count, bits);
  }
  const int64_t stored = row_bytes * 8 / bits;
  Tensor numbers = bits == 8 ? bytes->reshaped({rows, count}) : unpack_bits(*bytes, bits, DType::kU8, {rows, stored});
  return b.slice(b.constant(std::move(numbers)), 1, 0, count);
}

int64_t bits_of(const Call& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw unsupported("weights of {} bits are not supported", bits);
  return bits;
}

Items matmul_n_bits(Builder& b, const Call& node) {
  node.refuse_input(4, "g_idx");
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t bits = bits_of(node);
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1 || block < 1) throw invalid("K, N and block_size must be above 0");
  const int64_t blocks = ceil_div(depth, block);
  const int64_t whole_depth = checked_mul(blocks, block);

  Value* zero_point = node.optional(3);
  if (zero_point == nullptr) {
    zero_point = b.scalar(DType::kU8, 1 << (bits - 1));
  } else {
    zero_point = is_float(zero_point->dtype()) ? b.reshape(zero_point, {columns, blocks})
                                               : unpacked_rows(b, zero_point, columns, blocks, bits);
  }
  const Coded weights{unpacked_rows(b, node.input(1), columns, whole_depth, bits),
                      b.reshape(widen(b, node.input(2)), {columns, blocks}), zero_point};

  Value* x = widen(b, node.input(0));
  if (x->rank() == 0 || provably_different(x->size(-1), depth)) {
    throw invalid("the input {} does not end in K = {}", to_string(x->shape()), depth);
  }
  Shape shape = x->shape();
  shape.back() = columns;
  if (x->rank() == 1) x = b.unsqueeze(x, {0});
  if (whole_depth > depth) {
    op::Pad pad{Shape(x->rank(), 0), Shape(x->rank(), 0)};
    pad.after.back() = whole_depth - depth;
    x = b.apply(pad, {x});
  }
  Value* y = b.apply(op::MatMul{.transpose_b = true},
                     {x, dequantize_blocks(b, weights, 1, block), widen(b, node.optional(5))});
  return b.cast(b.reshape(y, shape), node.input(0)->dtype());
}

Items gather_blocks(Builder& b, const Call& node) {
  Coded table{node.input(0), node.input(2), node.optional(3)};
  const int64_t rank = table.values->rank();
  const int64_t along = normalize_axis(node.integer("gather_axis", 0), rank);
  const int64_t axis = normalize_axis(node.integer("quantize_axis", 1), rank);
  const int64_t block = node.integer("block_size", 128);
  if (along == axis) throw unsupported("gathering along the axis of the blocks is not supported");
  if (block < 1 || table.scale->rank() != rank) throw invalid("the scales do not suit blocks of {}", block);
  if (!node.scope().is_widened(node.proto().inputs[0])) {
    const int64_t bits = bits_of(node);
    if (!is_static(table.values->shape()) || !is_static(table.scale->shape()))
      throw unsupported("the table must be a constant");
    const auto unpacked = [&](Value* packed, Ints shape) {
      const int64_t rows = product(IntSpan(shape).first(rank - 1));
      return b.reshape(unpacked_rows(b, packed, rows, shape.back(), bits), to_shape(shape));
    };
    Ints shape = to_ints(table.values->shape());
    shape.back() *= 8 / bits;
    table.values = unpacked(table.values, shape);
    table.zero_point = table.zero_point != nullptr ? unpacked(table.zero_point, to_ints(table.scale->shape()))
                                                   : b.scalar(DType::kU8, 1 << (bits - 1));
  }

  Value* indices = node.input(1);
  Value* rows = b.gather(table.values, indices, along);
  const auto parameter = [&](Value* x) {
    if (x == nullptr || x->rank() == 0) return x;
    x = b.gather(x, x->size(along) == 1 ? b.mul(indices, 0) : indices, along);
    return spread_parameter(b, x, rows, axis < along ? axis : axis + indices->rank() - 1, block);
  };
  return b.cast(dequantize(b, rows, parameter(table.scale), parameter(table.zero_point)), table.scale->dtype());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft::DynamicQuantizeLSTM", dynamic_lstm},
    {"com.microsoft::GatherBlockQuantized", gather_blocks},
    {"com.microsoft::MatMulNBits", matmul_n_bits},
    {"com.microsoft::QAttention", attention},
    {"com.microsoft::QEmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft::QGemm", gemm},
    {"com.microsoft::QLinearAdd", binary<op::BinaryFn::kAdd>},
    {"com.microsoft::QLinearAveragePool", average_pool},
    {"com.microsoft::QLinearConcat", concat},
    {"com.microsoft::QLinearGlobalAveragePool", global_average_pool},
    {"com.microsoft::QLinearLeakyRelu", leaky_relu},
    {"com.microsoft::QLinearMul", binary<op::BinaryFn::kMul>},
    {"com.microsoft::QLinearSigmoid", sigmoid},
    {"com.microsoft::QLinearSoftmax", softmax},
    {"com.microsoft::QLinearWhere", choose},
});

}  // namespace

Operators microsoft_quantization_operators() { return kOperators; }

}  // namespace stretto::onnx
