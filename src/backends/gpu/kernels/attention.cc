// Attention in tiles with a running softmax, so that the scores never reach memory.
#include "backends/gpu/kernels/kernels.h"

namespace stretto::gpu {
namespace {

// A group takes so many queries of one head, and as many keys at a time, and as many features of the values, as it has
// threads.
constexpr int64_t kQueries = 16;
constexpr int kThreads = 64;

constexpr std::string_view kBody = R"(
  SHARED float queries[QUERIES][32], keys[GROUP_SIZE][33], weights[QUERIES][GROUP_SIZE + 1];
  SHARED float highest[QUERIES], total[QUERIES], shrink[QUERIES];
  int batch = GROUP;
  const int feature = GROUP_SIZE * split(&batch, a.feature_blocks) + THREAD;
  const int first_query = QUERIES * split(&batch, a.query_blocks);
  const int head = split(&batch, a.heads);
  const int rows = min(QUERIES, a.queries - first_query);
  const int first_row = (batch * a.queries + first_query) * a.heads.size + head;
  const int first_key_row = batch * a.key_batch + quotient(head, a.sharing) * a.key_head;
  float sums[QUERIES];
  UNROLL for (int i = 0; i < QUERIES; ++i) sums[i] = 0;
  if (THREAD < QUERIES) highest[THREAD] = -INFINITE, total[THREAD] = 0;

  for (int first_key = 0; first_key < a.keys; first_key += GROUP_SIZE) {
    const int columns = min(GROUP_SIZE, a.keys - first_key);
    float scores[QUERIES];
    UNROLL for (int i = 0; i < QUERIES; ++i) scores[i] = 0;
    for (int first = 0; first < a.depth; first += 32) {
      const int d = THREAD % 32, inside = first + d < a.depth;
      for (int i = THREAD / 32; i < QUERIES; i += GROUP_SIZE / 32) {
        queries[i][d] = inside && i < rows ? widen(q[(first_row + i * a.heads.size) * a.depth + first + d]) : 0;
      }
      for (int j = THREAD / 32; j < GROUP_SIZE; j += GROUP_SIZE / 32) {
        keys[j][d] = inside && j < columns ? widen(k[(first_key_row + (first_key + j) * a.key_step) * a.depth + first + d]) : 0;
      }
      BARRIER();
      for (int e = 0; e < 32; ++e) UNROLL for (int i = 0; i < QUERIES; ++i) scores[i] += queries[i][e] * keys[THREAD][e];
      BARRIER();
    }
    UNROLL for (int i = 0; i < QUERIES; ++i) {
      const int at = batch * a.mask[0] + head * a.mask[1] + (first_query + i) * a.mask[2] + (first_key + THREAD) * a.mask[3];
      const float bias = mask && i < rows && THREAD < columns ? widen(mask[at]) : 0;
      weights[i][THREAD] = a.zero_masked_rows && bias == -INFINITE ? bias : scores[i] * a.scale + bias;
    }
    BARRIER();
    if (THREAD < QUERIES) {
      float top = highest[THREAD], sum = 0;
      for (int j = 0; j < columns; ++j) top = fmax(top, weights[THREAD][j]);
      const float base = top == -INFINITE ? 0 : top;
      for (int j = 0; j < columns; ++j) sum += weights[THREAD][j] = exp(weights[THREAD][j] - base);
      shrink[THREAD] = exp(highest[THREAD] - base);
      total[THREAD] = total[THREAD] * shrink[THREAD] + sum;
      highest[THREAD] = top;
    }
    BARRIER();
    UNROLL for (int i = 0; i < QUERIES; ++i) sums[i] *= shrink[i];
    for (int j = 0; j < columns && feature < a.features; ++j) {
      const float value = widen(v[(first_key_row + (first_key + j) * a.key_step) * a.features + feature]);
      UNROLL for (int i = 0; i < QUERIES; ++i) sums[i] += weights[i][j] * value;
    }
    BARRIER();
  }

  UNROLL for (int i = 0; i < QUERIES; ++i) {
    if (i >= rows || feature >= a.features) continue;
    const int weightless = a.keys == 0 || (a.zero_masked_rows && total[i] == 0);
    y[(first_row + i * a.heads.size) * a.features + feature] = narrow(weightless ? sums[i] : sums[i] / total[i]);
  }
)";

AttentionProblem describe_problem(const op::Attention& op, const Site& site) {
  const Ints& q = site.inputs[0].shape();
  const Ints& v = site.inputs[2].shape();
  Ints mask;
  if (site.has_input(3)) {
    mask = site.inputs[3].shape();
    mask.insert(mask.begin(), 4 - mask.size(), 1);
  }
  const bool heads_first = op.kv_heads_first;
  return {
      site.outputs[0].dtype(), q[0], q[1], v[heads_first ? 2 : 1], q[2], v[heads_first ? 1 : 2], q[3], v[3], mask, op};
}

LibraryKernel plan_tiles(const Routine& routine, const AttentionProblem& p) {
  const bool heads_first = p.attributes.kv_heads_first;
  const int64_t feature_blocks = ceil_div(p.value_depth, kThreads);
  const int64_t query_blocks = ceil_div(p.queries, kQueries);
  Words words;
  words.divisor(feature_blocks).divisor(query_blocks).divisor(p.heads).divisor(p.heads / p.kv_heads);
  words.ints({p.queries, p.keys, p.depth, p.value_depth});
  words.ints({p.keys * p.kv_heads, heads_first ? p.keys : 1, heads_first ? 1 : p.kv_heads});
  words.ints(broadcast_strides(p.mask, 4)).ints({p.attributes.zero_masked_rows ? 1 : 0}).real(p.attributes.scale);
  return as_kernel("attention", routine.in_groups(p.batch * p.heads * query_blocks * feature_blocks, std::move(words)));
}

}  // namespace

MaybeKernel lower(const op::Attention& op, const Node& node, const Target& target) {
  const DType dtype = node.output()->dtype();
  const Routine routine(
      target.gpu,
      {define_element(dtype) + define("QUERIES", kQueries), "const T* q, const T* k, const T* v, const T* mask, T* y",
       "Divisor feature_blocks, query_blocks, heads, sharing; int queries, keys, depth, features, "
       "key_batch, key_head, key_step, mask[4], zero_masked_rows; float scale;",
       std::string(kBody), kThreads});
  // cuDNN gives 0, never NaN, for a row that is masked throughout. In 16 bits that is worth its speed.
  op::Attention attributes = op;
  attributes.zero_masked_rows = node.input(3) != nullptr && (op.zero_masked_rows || is_half(dtype));
  return Kernel{[routine, attributes, choose = Chooser(target.libraries, node)](const Site& site) {
    const AttentionProblem problem = describe_problem(attributes, site);
    return call_of(choose(problem, plan_tiles(routine, problem)));
  }};
}

}  // namespace stretto::gpu
