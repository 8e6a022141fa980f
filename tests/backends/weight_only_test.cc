// cpu's products of float32 rows and integer weights.
#include "backends/cpu/cpu.h"
#include "backends/harness.h"
#include "ir/evaluate.h"

namespace stretto::test {
namespace {

struct Layer {
  op::Quantized op;
  std::vector<Tensor> inputs;
};

struct Coding {
  DType dtype;
  int64_t low;  ///< The weights lie from here to `low + levels - 1`.
  int64_t levels;
  int64_t block = 0;
};

/// Without an epilogue or zero points, and with a scale for each column and block.
Layer make_layer(Random& random, int64_t rows, int64_t depth, int64_t columns, Coding coding, bool transposed) {
  const auto matrix = [&](int64_t height) { return transposed ? Ints{columns, height} : Ints{height, columns}; };
  Layer layer{{op::MatMul{transposed}, kResidual + 1, DType::kF32, coding.block}};
  layer.inputs.resize(layer.op.zero_of(kWeights) + 1);
  layer.inputs[kData] = random.floats({rows, depth});
  const auto [low, levels] = std::pair<double, double>(coding.low, coding.levels);
  layer.inputs[kWeights] = random.tensor(coding.dtype, matrix(depth), low, low + levels);
  layer.inputs[layer.op.scale_of(kWeights)] =
      random.floats(matrix(coding.block > 0 ? depth / coding.block : 1), -1 / levels, 1 / levels);
  return layer;
}

void check_layer(const Layer& layer, int threads) {
  std::vector<Tensor> given = layer.inputs;
  while (!given.back()) given.pop_back();
  const Tensor expected = evaluate(layer.op, given)[0];
  for (const std::string& set : cpu_instruction_sets()) {
    const std::optional<Outcome> outcome = run_on({"cpu", "f32", set}, layer.op, given, threads);
    ASSERT_TRUE(outcome) << set;
    ASSERT_TRUE(agrees(outcome->outputs[0], expected, kSummed)) << outcome->kernel << " on " << set;
  }
}

void check_any_coding(Random& random, int64_t rows, int64_t depth, int64_t columns) {
  Coding coding{random.pick({DType::kI8, DType::kU8}), 0, random.pick({256, 256, 16, 16, 17, 3}),
                random.pick({0, 0, 1, 3, 6, 16, 32, 400})};
  const int64_t least = coding.dtype == DType::kI8 ? -128 : 0;
  coding.low = random.pick({std::max(least, -coding.levels / 2), least + random.between(0, 256 - coding.levels)});
  if (coding.block > 0) depth = round_up(depth, coding.block);
  Layer layer = make_layer(random, rows, depth, columns, coding, random.chance(0.5));

  Tensor& scales = layer.inputs[layer.op.scale_of(kWeights)];
  if (random.chance(0.7)) {
    const auto [low, levels] = std::pair<double, double>(coding.low, coding.levels);
    layer.inputs.back() = random.chance(0.5)
                              ? random.tensor(coding.dtype, random.narrowed(scales.shape()), low, low + levels)
                              : Tensor::of(coding.dtype, {}, Ints{coding.low + (coding.levels / 2)});
  }
  if (random.chance(0.3)) scales = random.floats(random.narrowed(scales.shape()), 0.001, 0.01);
  layer.inputs[kBias] = random.maybe_floats({columns});
  layer.inputs[kResidual] = random.maybe_floats({rows, columns});
  std::get<op::MatMul>(layer.op.op).activation = random.pick({op::Unary{}, op::kRelu, op::Unary{op::UnaryFn::kGelu}});
  check_layer(layer, static_cast<int>(random.between(1, 3)));
}

TEST(WeightOnly, TakesAnyCodingAndShape) {
  for_each_seed(300, [](Random& random) {
    check_any_coding(random, random.pick({1, 1, 2, 3, 4, 9}), random.size(50), random.size(90));
  });
}

TEST(WeightOnly, SpansSeveralSlabsAndBlocks) {
  for_each_seed(
      24, [](Random& random) { check_any_coding(random, random.pick({1, 2, 5}), random.between(385, 1300), 70); });
  for_each_seed(4, [](Random& random) { check_any_coding(random, random.pick({1, 300}), 9, 280); });
}

TEST(WeightOnly, TakesABatchOfRowsAndNoEpilogue) {
  Random random(0);
  const Tensor weights = random.tensor(DType::kI8, {20, 70}, -128, 128);
  check_layer({{op::MatMul{}, 2}, {random.floats({2, 3, 20}), weights, {}, {}, random.floats({70}, 0, 0.01)}}, 1);
}

TEST(WeightOnly, PacksAByteOrANibbleForEachWeight) {
  constexpr int64_t kDepth = 256;
  constexpr int64_t kColumns = 64;
  Random random(0);
  const auto bytes_per_column = [&](Coding coding, const Tensor& zero_point = {}) {
    Layer layer = make_layer(random, 1, kDepth, kColumns, coding, false);
    layer.inputs.back() = zero_point;
    return run_on({}, layer.op, layer.inputs).value().weight_bytes / kColumns;
  };
  EXPECT_EQ(bytes_per_column({DType::kI8, -128, 256}), kDepth + 4);
  EXPECT_EQ(bytes_per_column({DType::kI8, -8, 16}), (kDepth / 2) + 4);
  EXPECT_EQ(bytes_per_column({DType::kU8, 0, 16, 32}, Tensor::of(DType::kU8, {}, Ints{8})),
            (kDepth / 2) + (kDepth / 32 * 4));
  EXPECT_EQ(bytes_per_column({DType::kU8, 0, 16, 32}, random.tensor(DType::kU8, {kDepth / 32, kColumns}, 0, 16)),
            (kDepth / 2) + (kDepth / 32 * 8));
}

}  // namespace
}  // namespace stretto::test
