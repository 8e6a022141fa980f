// Attention. Heads are read and written by stride, so nothing is transposed, and the scores of a block of queries go
// from one product through the softmax to the next without leaving the cache.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/reductions.h"

namespace stretto::cpu {
namespace {

// The scores of a block stay in L2 beside the packed keys and values.
constexpr int64_t kBlockScores = 16 << 10;
constexpr int64_t kMinBlockQueries = 12;
constexpr int64_t kMaxBlockQueries = 96;  // Whole tiles.

enum Input { kQuery, kKey, kValue, kMask };

/// Offsets in a tensor that has these three axes, in any order, and then features.
struct HeadSteps {
  int64_t batch;
  int64_t head;
  int64_t position;

  HeadSteps(const Ints& strides, bool heads_first)
      : batch(strides[0]), head(strides[heads_first ? 1 : 2]), position(strides[heads_first ? 2 : 1]) {}

  int64_t at(int64_t b, int64_t h, int64_t p = 0) const { return (b * batch) + (h * head) + (p * position); }
};

class Attention {
 public:
  Attention(Isa isa, const Site& site, Scratch& scratch)
      : op_(site.as<op::Attention>()),
        kernels_(&reduction_kernels(isa)),
        batch_(site.inputs[kQuery].shape()[0]),
        queries_(site.inputs[kQuery].shape()[1]),
        heads_(site.inputs[kQuery].shape()[2]),
        key_heads_(site.inputs[kKey].shape()[op_.kv_heads_first ? 1 : 2]),
        keys_(site.inputs[kKey].shape()[op_.kv_heads_first ? 2 : 1]),
        features_(site.inputs[kQuery].shape()[3]),
        out_features_(site.outputs[0].shape()[3]),
        query_(dense_strides(site.inputs[kQuery].shape()), false),
        key_(dense_strides(site.inputs[kKey].shape()), op_.kv_heads_first),
        value_(dense_strides(site.inputs[kValue].shape()), op_.kv_heads_first),
        mask_(site.has_input(kMask) ? broadcast_strides(site.inputs[kMask].shape(), 4) : Ints(4), true),
        out_(dense_strides(site.outputs[0].shape()), false),
        mask_key_step_(site.has_input(kMask) ? broadcast_strides(site.inputs[kMask].shape(), 4).back() : 0),
        score_stride_(round_up(keys_, gemm_kernels(isa).lanes)),
        key_panels_(isa, features_, keys_),
        value_panels_(isa, keys_, out_features_) {
    const int64_t most = std::clamp(kBlockScores / std::max<int64_t>(keys_, 1), kMinBlockQueries, kMaxBlockQueries);
    blocks_ = ceil_div(queries_, most);
    block_queries_ = std::min(queries_, round_up(ceil_div(queries_, blocks_), gemm_kernels(isa).tile_rows));
    blocks_ = ceil_div(queries_, block_queries_);
    for (const int64_t rows : {block_queries_, queries_ - ((blocks_ - 1) * block_queries_)}) {
      products_.push_back(
          {Gemm(isa, GemmShape::plain(rows, features_, query_.position, score_stride_, score_stride_), {}, 1),
           Gemm(isa, GemmShape::plain(rows, keys_, score_stride_, out_features_, out_.position), {}, 1)});
    }
    packed_keys_ = scratch.add(key_panels_.floats(), site.threads);
    packed_values_ = scratch.add(value_panels_.floats(), site.threads);
    scores_ = scratch.add(block_queries_ * score_stride_, site.threads);
  }

  void operator()(const Frame& frame) const {
    const int64_t cycles = (block_queries_ + 8) * keys_ * (features_ + out_features_ + 32) / 16;
    frame.team.for_ranges(batch_ * heads_ * blocks_, cycles, [&](int64_t begin, int64_t end, int thread) {
      int64_t packed = -1;  // The key head in this thread's scratch.
      for (int64_t index = begin; index < end; ++index) {
        const int64_t b = index / blocks_ / heads_;
        const int64_t h = index / blocks_ % heads_;
        const int64_t key_head = h / (heads_ / key_heads_);
        if (std::exchange(packed, (b * key_heads_) + key_head) != (b * key_heads_) + key_head)
          pack(frame, thread, b, key_head);
        attend(frame, thread, b, h, index % blocks_);
      }
    });
  }

 private:
  struct Products {
    Gemm scores;
    Gemm values;
  };

  void pack(const Frame& frame, int thread, int64_t b, int64_t h) const {
    for (int64_t panel = 0; panel < key_panels_.count(); ++panel) {
      key_panels_.pack(panel, frame.input(kKey) + key_.at(b, h), {1, key_.position}, packed_keys_.in(frame, thread));
    }
    for (int64_t panel = 0; panel < value_panels_.count(); ++panel) {
      value_panels_.pack(panel, frame.input(kValue) + value_.at(b, h), {value_.position, 1},
                         packed_values_.in(frame, thread));
    }
  }

  bool shuts_out_all(const float* mask_row) const {
    return std::all_of(mask_row, mask_row + (mask_key_step_ != 0 ? keys_ : 1),
                       [](float x) { return std::isinf(x) && x < 0; });
  }

  void attend(const Frame& frame, int thread, int64_t b, int64_t h, int64_t block) const {
    const Products& products = products_[block + 1 < blocks_ ? 0 : 1];
    const int64_t first = block * block_queries_;
    float* const scores = scores_.in(frame, thread);
    products.scores.run_here({frame.input(kQuery) + query_.at(b, h, first), packed_keys_.in(frame, thread), scores});

    constexpr float kNoMask = 0;
    const float* mask = frame.input(kMask) != nullptr ? frame.input(kMask) + mask_.at(b, h, first) : &kNoMask;
    const int64_t rows = std::min(block_queries_, queries_ - first);
    std::array<float, kMaxBlockQueries> sums;
    kernels_->attention_weights(scores, {rows, keys_, score_stride_}, op_.scale, {mask, mask_.position, mask_key_step_},
                                sums.data());
    for (int64_t row = 0; row < rows; ++row) {
      // The sum of a row that is all masked is NaN, or 0 where Highway emulates vectors.
      const bool zeroed = op_.zero_masked_rows && !(sums[row] > 0) && shuts_out_all(mask + (row * mask_.position));
      if (keys_ > 0 && !zeroed) continue;
      std::fill_n(scores + (row * score_stride_), keys_, 0.0F);
      sums[row] = 1;
    }

    // Dividing the results is less work than dividing the weights.
    float* const out = frame.output() + out_.at(b, h, first);
    products.values.run_here({scores, packed_values_.in(frame, thread), out});
    kernels_->divide_rows(out, {rows, out_features_, out_.position}, sums.data());
  }

  op::Attention op_;
  const ReductionKernels* kernels_;
  int64_t batch_;
  int64_t queries_;
  int64_t heads_;
  int64_t key_heads_;
  int64_t keys_;
  int64_t features_;
  int64_t out_features_;
  HeadSteps query_;
  HeadSteps key_;
  HeadSteps value_;
  HeadSteps mask_;
  HeadSteps out_;
  int64_t mask_key_step_;
  int64_t score_stride_;  ///< Whole vectors, like the packed keys.
  Panels key_panels_;
  Panels value_panels_;
  int64_t blocks_;
  int64_t block_queries_;
  std::vector<Products> products_;  ///< For a whole block, and for the last.
  Scratch::Part<float> packed_keys_;
  Scratch::Part<float> packed_values_;
  Scratch::Part<float> scores_;
};

}  // namespace

MaybeKernel lower(const op::Attention& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[isa = machine.isa](const Site& site) -> Call {
    Scratch scratch;
    Attention run(isa, site, scratch);
    return {"attention", std::move(run), scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
