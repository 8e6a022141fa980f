// Operators on 16-bit floats, which sum in float32 and round once.
#include "backends/harness.h"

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

}  // namespace
}  // namespace stretto::test
