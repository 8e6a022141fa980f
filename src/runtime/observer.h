// Whoever watches a run node by node: a profile, or a comparison of two engines.
#pragma once

#include <chrono>
#include <span>
#include <string_view>

#include "ir/graph.h"

namespace stretto {

struct Plan;

/// A run that has one waits for a device after each node, and replays no recording.
class Observer {
 public:
  using Clock = std::chrono::steady_clock;

  /// One call of a node's kernel.
  struct Visit {
    const Node& node;
    std::string_view kernel;
    double flops;
    Clock::time_point start;
    Clock::time_point end;
    /// Types and shapes. Where `wants_elements`, these are copies on the host, which the observer may keep.
    std::span<const Tensor> results;
  };

  virtual ~Observer() = default;

  virtual bool wants_elements() const { return false; }
  virtual void before_plan(const Plan& /*plan*/) {}
  virtual void after_node(const Visit& visit) = 0;
};

}  // namespace stretto
