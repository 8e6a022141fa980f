// Operators on 16-bit floats, which sum in float32 and round once, and cpu's 16-bit weights.
#include <cmath>
#include <limits>

#include "backends/cpu/cpu.h"
#include "backends/harness.h"
#include "ir/evaluate.h"

namespace stretto::test {
namespace {

class Halves : public testing::TestWithParam<DType> {
 protected:
  Tensor make(Ints shape, double bound = 1) { return random_.tensor(GetParam(), std::move(shape), -bound, bound); }

  /// A result may round to the neighbour of the reference's. A library may also round its product before the epilogue,
  /// and attention's weights before their sum.
  static Tolerance rounding() {
    const double unit = GetParam() == DType::kF16 ? 0x1p-10 : 0x1p-7;
    return {.of_itself = unit, .of_largest = unit};
  }

  static Tensor rounded(const Tensor& x) {
    return Tensor::of(DType::kF32, x.shape(),
                      Tensor::of(GetParam(), x.shape(), x.to_vector<float>()).to_vector<float>());
  }

  static std::vector<BackendChoice> cpus() {
    std::vector<BackendChoice> choices;
    for (const std::string& set : cpu_instruction_sets())
      choices.push_back({"cpu", std::string(short_name(GetParam())), set});
    return choices;
  }

  /// Expects a column of ones times a row of weights to give `expected` in each row, by both kinds of kernel.
  static void expect_weights(const Tensor& weights, const Tensor& expected, const LayerSet& keep_f32 = {}) {
    for (BackendChoice choice : cpus()) {
      choice.keep_f32 = keep_f32;
      for (const int64_t rows : {1, 4}) {
        const Tensor ones = Tensor::of(DType::kF32, {rows, 1}, std::vector(rows, 1.0F));
        EXPECT_TRUE(agrees(run_on(choice, op::MatMul{}, {ones, weights}).value().outputs[0],
                           evaluate(op::MatMul{}, std::vector{ones, expected})[0], kExact))
            << choice.instruction_set;
      }
    }
  }

  static Tensor row_of(const std::vector<float>& values) {
    return Tensor::of(DType::kF32, {1, std::ssize(values)}, values);
  }

  Random random_{0};
};

INSTANTIATE_TEST_SUITE_P(, Halves, testing::Values(DType::kF16, DType::kBF16),
                         [](const auto& given) { return std::string(short_name(given.param)); });

TEST_P(Halves, Products) {
  const op::Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const Tensor image = make({2, 7, 6, 16});
  check_on_devices(op::MatMul{true, {op::UnaryFn::kGelu}},
                   {make({2, 35, 512}), make({24, 512}), make({24}), make({2, 35, 24})}, rounding());
  check_on_devices(op::Conv{same, 1, op::kRelu}, {image, make({32, 16, 3, 3}), make({32}), make({2, 7, 6, 32})},
                   rounding());
  check_on_devices(op::Conv{same, 16, op::kRelu}, {image, make({16, 1, 3, 3}), make({16})}, rounding());
  check_on_devices(op::Attention{0.125F},
                   {make({2, 70, 4, 64}), make({2, 80, 2, 64}), make({2, 80, 2, 64}), make({2, 1, 1, 80})}, rounding());
}

TEST_P(Halves, SumsDoNotOverflow) {
  const Tensor large = random_.tensor(GetParam(), {3, 4096}, 200, 400);
  check_on_devices(op::Reduce{op::ReduceFn::kMean, {1}}, {large}, rounding());
  check_on_devices(op::LayerNorm{}, {large, make({4096}), make({4096})}, rounding());
  check_on_devices(op::Softmax{1}, {make({3, 4096}, 20)}, rounding());
}

TEST_P(Halves, ChainsKeepTheirStepsWide) {
  const op::Chain chain{{{op::Binary{op::BinaryFn::kMul}, {0, 0}},
                         {op::Unary{op::UnaryFn::kSqrt}, {2}},
                         {op::Binary{op::BinaryFn::kAdd}, {3, 1}}}};
  check_on_devices(chain, {make({5, 24}, 1000), make({5, 1})}, rounding());
}

TEST_P(Halves, WeightsRoundToTheNearestEven) {
  const auto decode = [](int bits) {
    const auto word = static_cast<uint16_t>(bits);
    return Tensor::borrow(GetParam(), {}, &word).to_vector<float>()[0];
  };
  // Numbers all over the format, the ties between them, and the floats next to those. Subnormal floats count as 0.
  std::vector<float> values;
  for (int bits = GetParam() == DType::kF16 ? 0 : 0x80; std::isfinite(decode(bits + 1)); bits += 3) {
    const float tie = (decode(bits) / 2) + (decode(bits + 1) / 2);
    values.insert(values.end(),
                  {decode(bits + 1), tie, -tie, std::nextafter(tie, 0.0F), -std::nextafter(tie, 2 * tie)});
  }
  expect_weights(row_of(values), rounded(row_of(values)));
}

TEST_P(Halves, WeightsThatDoNotFitStayWide) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> misfits{Limits::infinity(), Limits::quiet_NaN(), -Limits::max()};
  if (GetParam() == DType::kF16) misfits.insert(misfits.end(), {65521, 3e-5F});
  for (const float misfit : misfits) {
    const Tensor weights = row_of({1.0001e-9F, misfit});
    expect_weights(weights, weights);
  }
}

TEST_P(Halves, KeptLayersStayWide) {
  const Tensor weights = random_.floats({1, 70});
  expect_weights(weights, weights, {{"matmul"}});
  expect_weights(weights, rounded(weights), {{"conv"}});
}

TEST_P(Halves, FilterBanksStayWide) {
  const op::Conv conv{{{256}, {128}, {1}, {0}, {0}}};
  const std::vector inputs{random_.floats({1, 1024, 1}), random_.floats({20, 1, 256})};
  EXPECT_TRUE(agrees(run_on(cpus().back(), conv, inputs).value().outputs[0], evaluate(conv, inputs)[0], kSummed));
}

// The transformed weights of a wide layer are rounded, but not near the ends of float16's range.
TEST_P(Halves, WinogradTakesWeightsOfAnySize) {
  const op::Conv conv{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}};
  for (const auto& [outputs, bound] : {std::pair{20, 1.0}, {130, 1e-4}, {130, 6e4}}) {
    // Weights of one sign would cancel in the transforms, and the tolerance is not for such sums.
    const Ints shape{outputs, 128, 3, 3};
    std::vector weights = random_.floats(shape, -bound / 2, bound / 2).to_vector<double>();
    for (double& weight : weights) weight += std::copysign(bound / 2, weight);
    const std::vector inputs{random_.floats({1, 8, 8, 128}), rounded(Tensor::of(DType::kF32, shape, weights))};
    const Tensor expected = evaluate(conv, inputs)[0];
    for (const BackendChoice& choice : cpus()) {
      const Outcome outcome = run_on(choice, conv, inputs).value();
      EXPECT_TRUE(outcome.kernel.starts_with("conv_winograd"));
      EXPECT_TRUE(agrees(outcome.outputs[0], expected, kSummed)) << choice.instruction_set;
    }
  }
}

TEST_P(Halves, WeightsTakeHalfTheMemory) {
  const op::Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const op::Window strided{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  const std::vector image{random_.floats({1, 12, 12, 32}), random_.floats({32, 32, 3, 3})};
  const std::vector<std::pair<Op, std::vector<Tensor>>> layers{
      {op::MatMul{}, {random_.floats({5, 40}), random_.floats({40, 64})}},
      {op::Conv{same}, {random_.floats({1, 12, 12, 128}), random_.floats({192, 128, 3, 3})}},
      {op::Conv{strided}, image},
      {op::ConvTranspose{strided}, image},
      {op::Recurrent{op::Cell::kRnn, op::Direction::kForward, {{op::UnaryFn::kTanh}}},
       {random_.floats({2, 1, 8}), random_.floats({1, 64, 8}), random_.floats({1, 64, 64})}}};
  for (const auto& [op, inputs] : layers) {
    const int64_t wide = run_on({}, op, inputs).value().weight_bytes;
    EXPECT_GE(wide, inputs[kWeights].byte_size()) << name(op);
    EXPECT_EQ(2 * run_on({"cpu", cpus()[0].precision}, op, inputs).value().weight_bytes, wide) << name(op);
  }
}

}  // namespace
}  // namespace stretto::test
