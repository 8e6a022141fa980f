// What a model takes and gives, what it consists of and where that runs, as text and as JSON.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/engine.h"

namespace stretto {

using Counts = std::map<std::string, int64_t>;

/// Of a graph that is ready to run.
struct Census {
  std::string first_backend;
  std::map<std::string, Counts> operators;  ///< By back end.
  Counts fused;                             ///< By what each consists of.
  Counts custom;                            ///< The caller's own operators, by name.
  Counts fallback;                          ///< Those that went to the caller's fallback.
  Counts rewrites;
  int64_t parameters = 0;
  int64_t weight_bytes = 0;
  int64_t packed_weight_bytes = 0;
};

/// Of one run.
struct Cost {
  std::map<std::string, Ints, std::less<>> shapes;  ///< By input.
  double flops = 0;
  int64_t arena_bytes = 0;
  int64_t device_arena_bytes = 0;
  bool complete = true;  ///< Otherwise it ends at the first node that ends a stage.
};

/// What an inspection adds.
struct Findings {
  std::string obstacle;                  ///< Why the model cannot run; empty if nothing shows that.
  std::vector<std::string> unsupported;  ///< The operators that the obstacle lists.
  std::optional<Cost> cost;
  std::string reason_for_no_cost;
};

struct Summary {
  std::string backend;
  std::string device;  ///< Empty for the host.
  std::string precision;
  int threads = 0;  ///< 0 where no engine could be made.
  Metadata metadata;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> variables;
  std::vector<std::string> warnings;
  std::optional<Census> census;
  std::string reason_for_waiting;
  std::optional<Findings> findings;
};

Summary summarize(const Engine& engine);

std::string to_text(const Summary& summary);
std::string to_json(const Summary& summary);

}  // namespace stretto
