// What the onednn back end takes, and its products of integers. The other files check its floats, as they do any back
// end's.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "backends/windows.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "runtime/program.h"

namespace stretto::test {
namespace {

class OneDnn : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("STRETTO_REQUIRE_ONEDNN") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
      make_backends({"onednn"});                             // Throws the reason why it is missing.
    } else if (std::ranges::count(backend_names(), "onednn") == 0) {
      GTEST_SKIP() << "there is no onednn back end";
    }
  }
};

/// "backend:operator" for each node that has a kernel.
std::string placement(const std::string& text, const BackendChoice& choice = {"onednn"}) {
  Graph graph = parse_graph("input x: f32[N, 32]\n" + text);
  std::string list;
  Program(graph, {make_backends(choice)}).for_each_node([&](const Node& node, const Backend* backend) {
    if (backend != nullptr) list += fmt::format("{}{}:{}", list.empty() ? "" : " ", backend->name(), name(node.op()));
  });
  return list;
}

TEST_F(OneDnn, LeavesOtherNodesToCpuWhole) {
  EXPECT_EQ(placement("p = matmul(x, f32[32, 32] random, f32[32] random) output y = softmax(layer_norm(p), axis=1)"),
            "onednn:matmul cpu:layer_norm cpu:softmax");
  EXPECT_EQ(placement("output y = matmul(x, x, transpose_b=true)"), "cpu:matmul");
}

TEST_F(OneDnn, LeavesFloat16ToCpu) {
  const std::string text = "output y = matmul(x, f32[32, 32] random)";
  EXPECT_EQ(placement(text, {"onednn", "f16"}), "cpu:matmul");
  EXPECT_EQ(placement(text, {.name = "onednn", .precision = "f16", .keep_f32 = {{"matmul"}}}), "onednn:matmul");
}

TEST_F(OneDnn, HasKernelsForUsualLayers) {
  Random random(0);
  const op::Window same{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const Tensor image = random.floats({1, 14, 14, 32});
  const Tensor bias = random.floats({32});
  const auto kernel = [](const Op& op, std::vector<Tensor> inputs) {
    return run_on({"onednn"}, op, std::move(inputs), 2).value().kernel;
  };
  for (const int64_t groups : {1, 2, 32}) {
    EXPECT_EQ(kernel(op::Conv{same, groups, op::kRelu}, {image, random.floats({32, 32 / groups, 3, 3}), bias, image}),
              "onednn_conv");
  }
  EXPECT_EQ(kernel(op::MatMul{true, {op::UnaryFn::kGelu}}, {image, random.floats({32, 32}), bias, image}),
            "onednn_matmul");
}

TEST_F(OneDnn, AppliesEveryKindOfActivationAndKeepsNan) {
  using enum op::UnaryFn;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = Tensor::of<float>(DType::kF32, {9, 1}, {nan, -200, -7, -1, 0, 0.5F, 2, 7, 200});
  for (const op::Unary f :
       {op::Unary{kClamp, 0, 6}, op::Unary{kLeakyRelu, 0}, op::Unary{kLeakyRelu, 0.2F}, op::Unary{kSilu},
        op::Unary{kHardSwish}, op::Unary{kGelu}, op::Unary{kGeluTanh}, op::Unary{kSigmoid}}) {
    const std::vector inputs{x, Tensor::of(DType::kF32, {1, 19}, std::vector(19, 1.0F))};
    EXPECT_TRUE(agrees(run_on({"onednn"}, op::MatMul{false, f}, inputs).value().outputs[0],
                       evaluate(op::MatMul{false, f}, inputs)[0], {.of_itself = 3e-6, .absolute = 1e-6}))
        << name(Op(f));
  }
}

TEST_F(OneDnn, SharesWeightsBetweenPlans) {
  Graph graph = parse_graph("input x: f32[N, 256] output y = matmul(x, f32[256, 256] random)");
  const Backends backends = make_backends({"onednn"});
  const Program program(graph, {backends});
  for (int64_t rows = 1; rows < 40; ++rows) {
    const Tensor x = Tensor::zeros(DType::kF32, {rows, 256});
    program.prepare(std::vector{&x});
  }
  // A single row may get a layout of its own.
  EXPECT_THAT(backends[0]->weight_bytes(), testing::AnyOf(256 * 256 * 4, 2 * 256 * 256 * 4));
}

/// Gives an operand, or the result, a scale about `size` and perhaps a zero point.
void code(Random& random, const op::Quantized& op, std::vector<Tensor>& inputs, size_t operand, DType dtype,
          double size) {
  inputs[op.scale_of(operand)] = random.floats({}, size, 2 * size);
  if (random.chance(0.7))
    inputs[op.zero_of(operand)] =
        random.tensor(dtype, {}, dtype == DType::kI8 ? -30 : 100, dtype == DType::kI8 ? 30 : 160);
}

Tensor bytes(Random& random, DType dtype, Ints shape) {
  return random.tensor(dtype, std::move(shape), dtype == DType::kI8 ? -128 : 0, dtype == DType::kI8 ? 128 : 256);
}

/// oneDNN's plain loops must take the layer. Its tuned kernels do only where they are exact.
template <typename Product>
void check_integers(Random& random, Product product, const Ints& x, const Ints& weights, const Ints& scales) {
  product.activation = random.pick({op::Unary{}, op::kRelu, op::Unary{op::UnaryFn::kHardSwish}});
  const Tensor data = Tensor::zeros(DType::kF32, x);
  const Ints y = evaluate(product, std::vector{data, Tensor::zeros(DType::kF32, weights)})[0].shape();
  const op::Quantized op{product, kResidual + 1, random.pick({DType::kF32, DType::kI8, DType::kU8})};
  std::vector<Tensor> inputs(op.zero_of(op.operands) + 1);
  inputs[kData] = bytes(random, random.pick({DType::kI8, DType::kU8}), x);
  code(random, op, inputs, kData, inputs[kData].dtype(), 0.004);
  inputs[kWeights] = bytes(random, DType::kI8, weights);
  inputs[op.scale_of(kWeights)] = random.floats(random.chance(0.7) ? scales : Ints(), 0.004, 0.008);
  inputs[kBias] = random.maybe_floats({y.back()});
  inputs[kResidual] = random.maybe_floats(y);
  if (random.chance(0.5)) {
    inputs[kResidual] = bytes(random, random.pick({DType::kI8, DType::kU8}), y);
    code(random, op, inputs, kResidual, inputs[kResidual].dtype(), 0.004);
  }
  if (op.to != DType::kF32) code(random, op, inputs, op.operands, op.to, 0.01);
  while (!inputs.back()) inputs.pop_back();

  const Tensor expected = evaluate(op, inputs)[0];
  for (const char* kernels : {"reference", ""}) {
    const std::optional<Outcome> outcome = run_on({"onednn", "int8", kernels}, op, inputs, 2);
    if (*kernels != '\0') {
      ASSERT_TRUE(outcome);
      ASSERT_TRUE(data.count() == 0 || outcome->kernel.ends_with("_int8")) << outcome->kernel;
    }
    if (!outcome) continue;
    // A result that float32 cannot tell from a tie may round either way, but only a few are so close.
    const Tensor& actual = outcome->outputs[0];
    ASSERT_TRUE(agrees(actual, expected, op.to == DType::kF32 ? kSummed : Tolerance{.steps = 1})) << outcome->kernel;
    if (op.to == DType::kF32) continue;
    const std::vector<float> got = actual.to_vector<float>();
    const int64_t differing = std::inner_product(got.begin(), got.end(), expected.to_vector<float>().begin(),
                                                 int64_t{0}, std::plus(), std::not_equal_to());
    ASSERT_LE(differing, 1 + (actual.count() / 1000));
  }
}

TEST_F(OneDnn, MultipliesIntegers) {
  for_each_seed(60, [](Random& random) {
    const int64_t depth = random.positive_size(70);
    const int64_t columns = random.positive_size(40);
    const bool transposed = random.chance(0.5);
    check_integers(random, op::MatMul{transposed}, {2, random.positive_size(9), depth},
                   transposed ? Ints{columns, depth} : Ints{depth, columns},
                   transposed ? Ints{columns, 1} : Ints{columns});
  });
}

TEST_F(OneDnn, ConvolvesIntegers) {
  for_each_seed(60, [](Random& random) {
    const int64_t groups = random.pick({1, 1, 2, 16});
    const int64_t inputs = groups == 16 ? 1 : random.positive_size(9);
    const auto [window, image] = random_window(random, random.pick({1, 2, 2}), groups * inputs);
    Ints weights{groups == 16 ? groups : groups * random.positive_size(18), inputs};
    weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
    Ints scales(weights.size(), 1);
    scales[0] = weights[0];
    check_integers(random, op::Conv{window, groups}, image, weights, scales);
  });
}

// Pairs of these products overflow 16 bits.
TEST_F(OneDnn, NeverSaturatesASum) {
  const Tensor one = Tensor::of<float>(DType::kF32, {}, {1});
  const std::vector inputs{Tensor::of(DType::kU8, {8, 64}, Ints(8L * 64, 255)),
                           Tensor::of(DType::kI8, {64, 64}, Ints(64L * 64, -128)), one, Tensor(), one};
  for (const char* kernels : {"reference", ""}) {
    const std::optional<Outcome> outcome = run_on({"onednn", "int8", kernels}, op::Quantized{op::MatMul{}, 2}, inputs);
    if (!outcome) continue;
    EXPECT_THAT(outcome->outputs[0].to_vector<float>(), testing::Each(64 * 255 * -128));
  }
}

}  // namespace
}  // namespace stretto::test
