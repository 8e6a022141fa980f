// Time spent in each node, summed over runs.
#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/observer.h"

namespace stretto {

class Profile final : public Observer {
 public:
  struct Entry {
    const Node* node;
    std::string_view kernel;
    Ints shape;  ///< Of the first result of its first call.
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
  };

  /// One call of the node of an entry.
  struct Event {
    size_t entry;
    Clock::time_point start;
    Clock::time_point end;
  };

  void before_plan(const Plan& plan) override;
  void after_node(const Visit& visit) override;

  /// Calls are kept singly until there are this many. At first none are.
  void set_event_limit(size_t count) { event_limit_ = count; }

  /// In the order of first execution.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Event>& events() const { return events_; }
  /// Plans take turns in one arena on each side, so these are the largest's.
  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t device_arena_bytes() const { return device_arena_bytes_; }

 private:
  std::vector<Entry> entries_;
  std::unordered_map<const Node*, size_t> positions_;
  std::vector<Event> events_;
  size_t event_limit_ = 0;
  int64_t arena_bytes_ = 0;
  int64_t device_arena_bytes_ = 0;
};

/// The multiplications and additions of an operator's products, counted directly; 0 for operators without any.
double count_flops(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs);

}  // namespace stretto
