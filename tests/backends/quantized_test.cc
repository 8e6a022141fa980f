// The operators on quantised values.
#include "backends/windows.h"

namespace stretto::test {
namespace {

using op::BinaryFn;
using op::UnaryFn;

// A sum that is nearly halfway between two steps may round to either.
constexpr Tolerance kRequantized{.of_largest = 3e-6, .absolute = 1e-6, .steps = 1};

/// An operand, or without `values`, a result.
struct Operand {
  Tensor values;
  Tensor scale;
  Tensor zero;
};

DType any_byte(Random& random) { return random.pick({DType::kU8, DType::kI8}); }

Tensor bytes(Random& random, DType dtype, Ints shape) {
  const double low = dtype == DType::kI8 ? -128 : 0;
  return random.tensor(dtype, std::move(shape), low, low + 256);
}

/// As trained weights are: most near the middle of the range, and a few, also side by side, at its ends.
void make_bell_shaped(Random& random, const Tensor& weights) {
  const double middle = weights.dtype() == DType::kU8 ? 128 : 0;
  std::vector<double> values = weights.to_vector<double>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!random.chance(0.02)) {
      values[i] = middle + std::trunc((values[i] - middle) / 3);
    } else if (const double end = middle + random.pick({-128, 127}); i + 1 < values.size()) {
      values[i] = end;
      values[++i] = end;
    }
  }
  weights.assign(values);
}

/// Bytes that stand for numbers of up to about `size`.
Operand coded(Random& random, const Ints& shape, const Ints& parameter_shape, double size = 1) {
  const DType dtype = any_byte(random);
  return {bytes(random, dtype, shape), random.floats(parameter_shape, size / 400, size / 200),
          random.chance(0.7) ? bytes(random, dtype, parameter_shape) : Tensor()};
}

Operand maybe_coded(Random& random, const Ints& shape) {
  return random.chance(0.7) ? coded(random, shape, {}) : Operand{random.floats(shape)};
}

void check_quantized(op::Quantized op, std::vector<Operand> operands, const Operand& result) {
  while (!operands.back().values) operands.pop_back();
  op.operands = std::ssize(operands);
  std::vector<Tensor> inputs;
  for (const Operand& x : operands) inputs.push_back(x.values);
  operands.push_back(result);
  for (const Operand& x : operands) inputs.insert(inputs.end(), {x.scale, x.zero});
  check_with_constants(op, inputs, op.to == DType::kI32 ? kExact : kRequantized);
}

/// With a result that is floats, or bytes that reach about `size`.
void check_any_result(Random& random, op::Quantized op, const std::vector<Operand>& operands, double size) {
  Operand result;
  if (random.chance(0.7)) {
    result = coded(random, {}, {}, size);
    op.to = result.values.dtype();
  }
  check_quantized(op, operands, result);
}

/// Exactly, and with a random epilogue.
template <typename Product>
void check_integer_product(Random& random, Product product, const Operand& data, const Operand& weights) {
  if (random.chance(0.7)) make_bell_shaped(random, weights.values);
  check_quantized({.op = product, .to = DType::kI32},
                  {{data.values, {}, data.zero}, {weights.values, {}, weights.zero}}, {});

  const Type data_type{DType::kF32, to_shape(data.values.shape())};
  const Type weights_type{DType::kF32, to_shape(weights.values.shape())};
  const Ints shape = to_ints(infer_types(product, std::vector{&data_type, &weights_type})[0].shape);
  product.activation =
      random.pick({op::Unary{}, op::kRelu, op::Unary{UnaryFn::kClamp, -0.5F, 0.7F}, op::Unary{UnaryFn::kSilu}});
  const double size = std::sqrt(weights.values.count() / shape.back());
  check_any_result(random, {product},
                   {data,
                    weights,
                    {random.maybe_floats({shape.back()})},
                    random.chance(0.5) ? maybe_coded(random, shape) : Operand()},
                   size);
}

void check_matmul(Random& random, Ints rows, int64_t depth, int64_t columns) {
  const op::MatMul matmul{.transpose_b = random.chance(0.5)};
  Ints by_row = rows;
  by_row.push_back(1);
  rows.push_back(depth);
  const Operand data = coded(random, rows, random.chance(0.5) ? by_row : Ints());
  const Ints by_column = random.chance(0.2) ? Ints() : matmul.transpose_b ? Ints{columns, 1} : Ints{columns};
  check_integer_product(random, matmul, data,
                        coded(random, matmul.transpose_b ? Ints{columns, depth} : Ints{depth, columns}, by_column));
}

void check_conv(Random& random, const op::Window& window, const Ints& image, int64_t groups, int64_t outputs) {
  Ints filters{groups * outputs, image.back() / groups};
  filters.insert(filters.end(), window.kernel.begin(), window.kernel.end());
  Ints by_channel(filters.size(), 1);
  by_channel[0] = filters[0];
  check_integer_product(random, op::Conv{window, groups}, coded(random, image, {}),
                        coded(random, filters, random.chance(0.8) ? by_channel : Ints()));
}

TEST(Quantize, AgreesForAnyParameters) {
  for_each_seed(30, [](Random& random) {
    const Ints shape = random.shape(random.between(0, 3), 40);
    const Operand x = coded(random, shape, random.chance(0.5) ? random.narrowed(shape) : Ints());
    check(op::Quantize{x.values.dtype()}, {random.floats(shape), x.scale, x.zero}, {.steps = 1});
    check(op::Dequantize{}, {x.values, x.scale, x.zero});
  });
}

TEST(Quantize, RoundsTiesToEvenAndSaturates) {
  const double infinity = std::numeric_limits<double>::infinity();
  const Tensor x = Tensor::of<double>(DType::kF32, {11}, {1, 3, 5, -1, -3, -5, 1e30, -1e30, infinity, -infinity, 0});
  for (const DType dtype : {DType::kU8, DType::kI8}) {
    check(op::Quantize{dtype}, {x, Tensor::of<double>(DType::kF32, {}, {2}), Tensor::of<double>(dtype, {}, {7})});
  }
}

TEST(QuantizedMatMul, AgreesAtAnySize) {
  for_each_seed(40, [](Random& random) {
    check_matmul(random, random.shape(random.between(1, 2), 9), random.positive_size(70), random.positive_size(70));
  });
}

TEST(QuantizedMatMul, AgreesOverSeveralBlocks) {
  for_each_seed(2, [](Random& random) {
    check_matmul(random, {150}, 130, 270);
    check_matmul(random, {14}, 1700, 19);
    check_matmul(random, {1}, 300, 1000);
  });
}

// A byte multiply-add that saturates at 16 bits, as AVX2's does, fails this.
TEST(QuantizedMatMul, IsExactOnTheLargestBytes) {
  constexpr int64_t kDepth = 2048;
  constexpr int64_t kColumns = 17;
  const Tensor data = Tensor::of(DType::kU8, {13, kDepth}, std::vector<double>(13 * kDepth, 255));
  for (const double weight : {-128, 127, -33, 33, 32}) {
    for (const int64_t rows_with_weight : {kDepth, int64_t{24}}) {
      std::vector<double> weights(kDepth * kColumns);
      std::fill_n(weights.rbegin(), rows_with_weight * kColumns, weight);
      check_quantized({.op = op::MatMul{}, .to = DType::kI32},
                      {{data}, {Tensor::of(DType::kI8, {kDepth, kColumns}, weights)}}, {});
    }
  }
}

TEST(QuantizedConv, AgreesForAnyWindow) {
  for_each_seed(40, [](Random& random) {
    const int64_t groups = random.pick({1, 1, 2, 3});
    const auto [window, image] = random_window(random, random.between(1, 3), groups * random.positive_size(20));
    check_conv(random, window, image, groups, random.positive_size(20));
  });
}

TEST(QuantizedConv, AgreesDepthwise) {
  for_each_seed(20, [](Random& random) {
    const auto [window, image] = random_window(random, random.between(1, 3), random.between(2, 40));
    check_conv(random, window, image, image.back(), 1);
  });
  // More than one band holds.
  for_each_seed(
      1, [](Random& random) { check_conv(random, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}, {2, 45, 50, 40}, 40, 1); });
}

TEST(QuantizedConv, AgreesDepthwiseInCommonSquares) {
  for_each_seed(24, [](Random& random) {
    const int64_t size = random.pick({3, 5});
    const int64_t channels = random.between(16, 50);
    const auto pads = [&] { return Shape{random.between(0, size), random.between(0, size)}; };
    const op::Window window{{size, size}, {random.between(1, 3), random.between(1, 2)}, {1, 1}, pads(), pads()};
    const Ints image{random.between(1, 2), random.between(size, 9), random.between(size, 9), channels};
    const Operand weights{bytes(random, DType::kI8, {channels, 1, size, size}),
                          random.floats({channels, 1, 1, 1}, 0.002, 0.004)};
    check_integer_product(random, op::Conv{window, channels}, coded(random, image, {}), weights);
  });
}

TEST(QuantizedConv, AgreesOnWideThreeByThreeLayers) {
  for_each_seed(6, [](Random& random) {
    const Shape before{random.between(0, 2), random.between(0, 2)};
    const Ints image{random.between(1, 2), random.between(9, 15), random.between(9, 15), random.between(32, 50)};
    const Ints filters{random.between(16, 50), image.back(), 3, 3};
    const Operand weights{bytes(random, DType::kI8, filters), random.floats({filters[0], 1, 1, 1}, 0.002, 0.004)};
    check_integer_product(random, op::Conv{{{3, 3}, {1, 1}, {1, 1}, before, {1, 0}}}, coded(random, image, {}),
                          weights);
  });
}

TEST(QuantizedPool, AgreesForAnyWindow) {
  for_each_seed(20, [](Random& random) {
    auto [window, image] = random_window(random, random.between(1, 3), random.positive_size(40));
    op::Pool pool{random.pick({op::PoolFn::kMax, op::PoolFn::kAverage}), window};
    // An average of no taps is NaN, which no byte stands for.
    if (pool.fn == op::PoolFn::kAverage) pool = {pool.fn, window, window.pad_before, window.pad_after};
    check_any_result(random, {pool}, {coded(random, image, {})}, 1);
  });
}

TEST(QuantizedMean, AgreesOverThePixels) {
  for_each_seed(10, [](Random& random) {
    const Ints image{random.size(3), random.positive_size(9), random.positive_size(9), random.positive_size(70)};
    check_any_result(random, {op::Reduce{op::ReduceFn::kMean, iota(random.between(1, 2), 3)}},
                     {coded(random, image, {})}, 1);
  });
}

TEST(QuantizedChain, MixesBytesAndFloats) {
  const op::Chain chain{{{op::Binary{BinaryFn::kMul}, {0, 1}}, {op::Binary{BinaryFn::kAdd}, {3, 2}}, {op::kRelu, {4}}}};
  for_each_seed(20, [&](Random& random) {
    const Ints shape = random.shape(3, 30);
    check_any_result(
        random, {chain},
        {maybe_coded(random, shape), maybe_coded(random, random.narrowed(shape)), maybe_coded(random, shape)}, 2);
  });
}

}  // namespace
}  // namespace stretto::test
