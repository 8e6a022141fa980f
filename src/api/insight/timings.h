// A profile's figures, as the means of one run.
#pragma once

#include <string>
#include <vector>

#include "api/reports.h"

namespace stretto {

struct LayerTiming {
  const Node* node;
  LayerName name;
  std::string kernel;
  std::string shape;
  double calls;
  double milliseconds;
  double share;
  double flops;

  double gflops_per_second() const { return milliseconds > 0 ? flops / milliseconds / 1e6 : 0; }
  /// Empty for a layer without products.
  std::string rate_text() const { return flops > 0 ? fmt::format("{:.1f}", gflops_per_second()) : ""; }
};

struct Timings {
  std::shared_ptr<const Variant> variant;  ///< Holds the nodes.
  std::string setting;                     ///< "cpu, f32, 2 threads"
  std::vector<std::string> input_types;
  int runs;
  std::vector<LayerTiming> layers;  ///< In the order of first execution.
  double milliseconds = 0;
  double flops = 0;
  int64_t arena_bytes = 0;
  int64_t device_arena_bytes = 0;
};

}  // namespace stretto
