#include "backends/gpu/problems.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "base/overloaded.h"

namespace stretto::gpu {
namespace {

int64_t if_present(bool present, int64_t count) { return present ? count : -1; }

/// Each term has the variance 1/9, and the bias and residual 1/3 each.
double magnitude_of_sum(int64_t terms) { return std::sqrt((static_cast<double>(terms) + 6) / 9); }

Extents extents(const MatMulProblem& p) {
  const int64_t y = p.batch * p.m * p.n;
  return {p.dtype,
          {((p.batch - 1) * p.a_stride) + (p.m * p.k), ((p.batch - 1) * p.b_stride) + (p.k * p.n),
           if_present(p.bias, p.n), if_present(p.residual, y)},
          y,
          p.n,
          magnitude_of_sum(p.k)};
}

Extents extents(const ConvProblem& p) {
  return {p.dtype,
          {product(p.x), product(p.weights), if_present(p.bias, p.y.back()), if_present(p.residual, product(p.y))},
          product(p.y),
          p.y.back(),
          magnitude_of_sum(product(IntSpan(p.weights).subspan(1)))};
}

Extents extents(const AttentionProblem& p) {
  const int64_t queries = p.batch * p.queries * p.heads;
  const int64_t keys = p.batch * p.keys * p.kv_heads;
  return {p.dtype,
          {queries * p.depth, keys * p.depth, keys * p.value_depth, if_present(!p.mask.empty(), product(p.mask))},
          queries * p.value_depth,
          p.value_depth,
          0.25};
}

std::string describe_epilogue(const auto& p) {
  const op::Unary& f = p.activation;
  return fmt::format("{}{}{}", p.bias ? ", bias" : "", p.residual ? ", residual" : "",
                     f == op::Unary{} ? "" : fmt::format(", {}({}, {})", name(f.fn), f.a, f.b));
}

}  // namespace

Extents extents_of(const Problem& problem) {
  return std::visit([](const auto& p) { return extents(p); }, problem);
}

std::string describe(const Problem& problem) {
  const Overloaded text{
      [](const MatMulProblem& p) {
        return fmt::format("{} product of [{}, {}, {}] and [{}, {}, {}]{}{}", name(p.dtype),
                           p.a_stride > 0 ? p.batch : 1, p.m, p.k, p.b_stride > 0 ? p.batch : 1, p.k, p.n,
                           p.transpose_b ? " transposed" : "", describe_epilogue(p));
      },
      [](const ConvProblem& p) {
        return fmt::format("{} convolution of {} with {}, strides {}, dilations {}, padding {} {}{}", name(p.dtype),
                           to_string(p.x), to_string(p.weights), to_string(p.strides), to_string(p.dilations),
                           to_string(p.pad_before), to_string(p.pad_after), describe_epilogue(p));
      },
      [](const AttentionProblem& p) {
        return fmt::format("{} attention of [{}, {}, {}, {}] to {} keys of {} heads{}, {} values, scale {}, mask {}{}",
                           name(p.dtype), p.batch, p.queries, p.heads, p.depth, p.keys, p.kv_heads,
                           p.attributes.kv_heads_first ? " first" : "", p.value_depth, p.attributes.scale,
                           to_string(p.mask), p.attributes.zero_masked_rows ? " zeroing" : "");
      }};
  return std::visit(text, problem);
}

std::vector<Division> divisions_of(const Problem& problem) {
  std::vector<Division> divisions{{problem}};
  const auto shorten = [&](auto p) {
    Epilogue rest;
    rest.activation = std::exchange(p.activation, {}).fn != op::UnaryFn::kIdentity;
    if (rest.activation) divisions.push_back({p, rest});
    rest.residual = std::exchange(p.residual, false);
    if (rest.residual) divisions.push_back({p, rest});
    rest.bias = std::exchange(p.bias, false);
    if (rest.bias) divisions.push_back({p, rest});
  };
  std::visit(Overloaded{shorten, [](const AttentionProblem&) {}}, problem);
  return divisions;
}

}  // namespace stretto::gpu
