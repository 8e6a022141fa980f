// Time spent in each node, summed over runs.
#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace stretto {

class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    const Node* node;
    std::string_view kernel;
    double seconds = 0;
    double flops = 0;
  };

  /// Records a call that began at `start` and has just ended.
  void add(const Node& node, std::string_view kernel, double flops, Clock::time_point start);
  /// Records that a plan with an arena of this size is about to run.
  void add_arena(int64_t bytes);

  /// In the order of first execution.
  const std::vector<Entry>& entries() const { return entries_; }
  /// On the host. Plans take turns in one arena, so this is the largest's.
  int64_t arena_bytes() const { return arena_bytes_; }

 private:
  std::vector<Entry> entries_;
  std::unordered_map<const Node*, size_t> positions_;
  int64_t arena_bytes_ = 0;
};

/// The multiplications and additions of an operator's products, counted directly; 0 for operators without any.
double count_flops(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace stretto
