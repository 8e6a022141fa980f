// Attention, as the pattern of operations that cuDNN's flash-attention engines recognise.
#include <numeric>

#include "backends/gpu/cuda/cudnn/graph.h"
#include "backends/gpu/cuda/recent_cache.h"

namespace stretto::gpu::cuda::cudnn {
namespace {

enum Input : size_t { kQueries, kKeys, kValues, kMask };

bool is_suitable(const AttentionProblem& p) {
  constexpr int64_t kDepthMultiple = 8;
  // The engines would compute float32 in TF32, and do not handle a single key.
  if (!is_half(p.dtype) || p.keys == 1) return false;
  if (p.depth % kDepthMultiple != 0 || p.value_depth % kDepthMultiple != 0) return false;
  // They give 0, never NaN, for a row that is masked throughout.
  return p.mask.empty() || (p.attributes.zero_masked_rows && p.mask.back() == p.keys);
}

/// A kernel that was compiled for a whole number of tiles, or of vectors, does not check for the end of the sequence.
int64_t length_class(int64_t length) {
  constexpr int64_t kLargestTile = 256;
  return length == 1 ? 0 : std::gcd(length, kLargestTile);
}

Ints family_of(const AttentionProblem& p) {
  Ints broadcast;
  for (const int64_t size : p.mask) broadcast.push_back(size == 1 ? 1 : 0);
  return key_of(p.dtype, p.batch == 1, length_class(p.queries), length_class(p.keys), p.heads, p.kv_heads, p.depth,
                p.value_depth, broadcast, p.attributes.kv_heads_first);
}

TensorId softmax(Graph& graph, TensorId scores) {
  const TensorId highest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
  const TensorId powers = graph.pointwise(CUDNN_POINTWISE_EXP, graph.pointwise(CUDNN_POINTWISE_SUB, scores, highest));
  const TensorId sum = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
  // The statistics for training are part of the pattern, even where nothing reads them.
  graph.pointwise(CUDNN_POINTWISE_ADD, highest, graph.pointwise(CUDNN_POINTWISE_LOG, sum));
  return graph.pointwise(CUDNN_POINTWISE_DIV, powers, sum);
}

/// k or v as [batch, heads, keys, depth].
Layout heads_first(const AttentionProblem& p, int64_t depth) {
  if (p.attributes.kv_heads_first) return permuted({p.batch, p.kv_heads, p.keys, depth}, {0, 1, 2, 3});
  return permuted({p.batch, p.keys, p.kv_heads, depth}, {0, 2, 1, 3});
}

Layout transposed(Layout layout) {
  std::swap(layout.sizes[2], layout.sizes[3]);
  std::swap(layout.strides[2], layout.strides[3]);
  return layout;
}

}  // namespace

std::optional<Graph> graph_of(const AttentionProblem& problem) {
  if (!is_suitable(problem)) return std::nullopt;
  const auto like_queries = [&](int64_t depth) {
    return permuted({problem.batch, problem.queries, problem.heads, depth}, {0, 2, 1, 3});
  };
  Graph graph(problem.dtype, family_of(problem));
  const TensorId q = graph.input(kQueries, like_queries(problem.depth));
  const TensorId k = graph.input(kKeys, transposed(heads_first(problem, problem.depth)));
  const TensorId v = graph.input(kValues, heads_first(problem, problem.value_depth));

  TensorId scores = graph.matmul(q, k);
  scores = graph.pointwise(CUDNN_POINTWISE_MUL, scores, graph.scalar(problem.attributes.scale, scores));
  if (!problem.mask.empty()) {
    scores = graph.pointwise(CUDNN_POINTWISE_ADD, scores, graph.input(kMask, permuted(problem.mask, {0, 1, 2, 3})));
  }
  const TensorId weights = softmax(graph, scores);
  graph.narrow(weights);
  graph.set_output(graph.matmul(weights, v), like_queries(problem.value_depth));
  return graph;
}

}  // namespace stretto::gpu::cuda::cudnn
