// Problems for the libraries, with seeded operands.
#pragma once

#include "backends/random.h"
#include "cuda/fixture.h"

namespace stretto::test {

Case make_case(Random& random, const gpu::MatMulProblem& problem);
Case make_case(Random& random, const gpu::ConvProblem& problem);
Case make_case(Random& random, const gpu::AttentionProblem& problem);

/// Fills in `y` from the rest.
gpu::ConvProblem with_output(gpu::ConvProblem problem);

/// A square layer with a bias, padded to keep its size at stride 1.
gpu::ConvProblem conv_layer(DType dtype, int64_t size, int64_t channels, int64_t outputs, int64_t kernel,
                            op::Unary activation = {}, int64_t stride = 1);
/// With a bias, and weights of [n, k].
gpu::MatMulProblem linear_layer(DType dtype, int64_t m, int64_t n, int64_t k, op::Unary activation = {});
/// Of one sequence, with a mask over its keys.
gpu::AttentionProblem attention_layer(int64_t length, int64_t heads, int64_t depth);

/// One small case for each kind of problem.
std::vector<Case> sample_cases();

}  // namespace stretto::test
