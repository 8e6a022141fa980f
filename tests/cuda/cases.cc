#include "cuda/cases.h"

#include "ir/evaluate.h"

namespace stretto::test {
namespace {

Tensor operand(Random& random, DType dtype, Ints shape, bool present = true) {
  return present ? random.tensor(dtype, std::move(shape), -1, 1) : Tensor();
}

Tensor reference(const Op& op, const std::vector<Tensor>& inputs) { return evaluate(op, inputs).at(0); }

Shape dims(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

}  // namespace

Case make_case(Random& random, const gpu::MatMulProblem& p) {
  const int64_t b_count = p.b_stride == 0 ? 1 : p.batch;
  const std::vector<Tensor> inputs{
      operand(random, p.dtype, {p.a_stride == 0 ? 1 : p.batch, p.m, p.k}),
      operand(random, p.dtype, p.transpose_b ? Ints{b_count, p.n, p.k} : Ints{b_count, p.k, p.n}),
      operand(random, p.dtype, {p.n}, p.bias), operand(random, p.dtype, {p.batch, p.m, p.n}, p.residual)};
  return {p, inputs, reference(op::MatMul{p.transpose_b, p.activation}, inputs)};
}

Case make_case(Random& random, const gpu::ConvProblem& p) {
  const std::vector<Tensor> inputs{operand(random, p.dtype, p.x), operand(random, p.dtype, p.weights),
                                   operand(random, p.dtype, {p.y.back()}, p.bias),
                                   operand(random, p.dtype, p.y, p.residual)};
  // The graph's operator has the weights' channels second.
  Ints order{0, std::ssize(p.x) - 1};
  for (int64_t axis = 1; axis < std::ssize(p.x) - 1; ++axis) order.push_back(axis);
  std::vector<Tensor> graph_inputs = inputs;
  graph_inputs[kWeights] = reference(op::Transpose{order}, {inputs[kWeights]});
  const op::Window window{Ints(p.weights.begin() + 1, p.weights.end() - 1), p.strides, p.dilations, dims(p.pad_before),
                          dims(p.pad_after)};
  return {p, inputs, reference(op::Conv{window, p.groups, p.activation}, graph_inputs)};
}

Case make_case(Random& random, const gpu::AttentionProblem& p) {
  const auto cached = [&](int64_t depth) {
    return operand(random, p.dtype,
                   p.attributes.kv_heads_first ? Ints{p.batch, p.kv_heads, p.keys, depth}
                                               : Ints{p.batch, p.keys, p.kv_heads, depth});
  };
  const std::vector<Tensor> inputs{operand(random, p.dtype, {p.batch, p.queries, p.heads, p.depth}), cached(p.depth),
                                   cached(p.value_depth), operand(random, p.dtype, p.mask, !p.mask.empty())};
  return {p, inputs, reference(p.attributes, inputs)};
}

gpu::ConvProblem with_output(gpu::ConvProblem p) {
  p.y = {p.x[0]};
  for (size_t i = 0; i < p.strides.size(); ++i) {
    const int64_t padded = p.x[i + 1] + p.pad_before[i] + p.pad_after[i];
    p.y.push_back(((padded - ((p.weights[i + 1] - 1) * p.dilations[i]) - 1) / p.strides[i]) + 1);
  }
  p.y.push_back(p.weights[0]);
  return p;
}

gpu::ConvProblem conv_layer(DType dtype, int64_t size, int64_t channels, int64_t outputs, int64_t kernel,
                            op::Unary activation, int64_t stride) {
  const Ints padding(2, kernel / 2);
  return with_output({.dtype = dtype,
                      .x = {1, size, size, channels},
                      .weights = {outputs, kernel, kernel, channels},
                      .strides = {stride, stride},
                      .dilations = {1, 1},
                      .pad_before = padding,
                      .pad_after = padding,
                      .groups = 1,
                      .bias = true,
                      .activation = activation});
}

gpu::MatMulProblem linear_layer(DType dtype, int64_t m, int64_t n, int64_t k, op::Unary activation) {
  return {
      .dtype = dtype, .batch = 1, .m = m, .n = n, .k = k, .transpose_b = true, .bias = true, .activation = activation};
}

gpu::AttentionProblem attention_layer(int64_t length, int64_t heads, int64_t depth) {
  return {.dtype = DType::kF16,
          .batch = 1,
          .queries = length,
          .keys = length,
          .heads = heads,
          .kv_heads = heads,
          .depth = depth,
          .value_depth = depth,
          .mask = {1, 1, 1, length},
          .attributes = {.scale = 0.25F, .zero_masked_rows = true}};
}

std::vector<Case> sample_cases() {
  Random random(1);
  return {make_case(random, linear_layer(DType::kF16, 2, 3, 4, op::kRelu)),
          make_case(random, conv_layer(DType::kF16, 2, 1, 2, 1, op::kRelu)),
          make_case(random, attention_layer(2, 1, 8))};
}

}  // namespace stretto::test
