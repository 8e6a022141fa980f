// The order in which the rules run, and the loop that runs them.
#include "passes/optimize.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "ir/text.h"
#include "ir/text/dot.h"
#include "ir/verifier.h"
#include "passes/precision.h"
#include "passes/quantization/insertion.h"
#include "passes/rules/families.h"

namespace stretto {
namespace {

using passes::Rule;
using passes::Rules;

// A stage repeats until it changes nothing. Real models need a few rounds; the limit keeps the time linear in the
// size of any graph, even if two rules were to undo each other.
constexpr int kMaxRounds = 16;

Rules join(std::initializer_list<Rules> families) {
  Rules all;
  for (const Rules& family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

using Stages = std::vector<Rules>;

/// A graph and all its subgraphs finish one phase before the next begins.
std::vector<Stages> make_phases() {
  using namespace passes;
  const Rules tidy =
      join({constant_rules(), {merge_duplicates()}, algebra_rules(), movement_rules(), dequantize_rules()});
  const Rules tidy_and_merge = join({tidy, {merge_rearrangements()}});
  const Rules fusions = join({{transpose_in_matmul(), transpose_in_attention()},
                              window_rules(),
                              epilogue_rules(),
                              detection_rules(),
                              {split_projection()},
                              tidy_and_merge});
  // Formulas are recognised as exporters wrote them, before anything moves or changes its type.
  const Stages recognition{{remove_dead_nodes()},
                           join({tidy, detection_rules()}),
                           join({activation_rules(), moment_rules(), reduction_rules()})};
  const Stages improvement{
      {fuse_recurrent_loop(), remove_dead_nodes()},
      {widen_halves()},
      join({tidy, score_rules(), {fuse_attention()}, direction_rules(), {remove_dead_nodes()}}),
      tidy_and_merge,
      key_value_rules(),
      join({tidy_and_merge, layout_rules()}),
      fusions,
      // Smaller projections let more transposes cancel, which lets more nodes fuse.
      join({layout_rules(), tidy_and_merge, fusions}),
      {fuse_chains(), remove_dead_nodes()},
  };
  const Stages lowering{join({byte_movement_rules(), {merge_duplicates()}}), quantized_rules(), constant_rules()};
  return {recognition, improvement, lowering};
}

const std::vector<Stages>& phases() {
  static const std::vector<Stages> made = make_phases();
  return made;
}

// The phases that come before the quantising pass.
constexpr size_t kFloatPhases = 2;

class Optimizer {
 public:
  Optimizer(Graph& whole, const OptimizeOptions& options) : whole_(whole), options_(options) {}

  /// The passes up to the point where a graph that was float is like one that arrives quantised.
  void run_portable(std::vector<std::string>& warnings) {
    quantization::prepare(whole_, options_.quantization);
    dump("start");
    run_phases(std::span(phases()).first(kFloatPhases));
    const int64_t count = quantization::insert_quantization(whole_, options_.quantization, options_.keep_f32, warnings);
    if (count == 0) return;
    counts_["quantize"] = count;
    dump("quantize");
    // Smoothing folds into a norm, and the arithmetic on the tokens' ranges joins up.
    const Stages tidying{passes::epilogue_rules(), {passes::fuse_chains()}};
    run_phases({&tidying, 1});
  }

  RewriteCounts run(std::vector<std::string>& warnings) && {
    run_portable(warnings);
    run_phases(std::span(phases()).subspan(kFloatPhases));
    // The precision is an option of its own, so it holds with every rule switched off.
    const Rule narrow("narrow-precision", [&](Graph& graph) {
      return passes::narrow_precision(graph, options_.precision, options_.keep_f32);
    });
    optimize({{narrow}}, whole_);
    return std::move(counts_);
  }

 private:
  bool is_disabled(std::string_view name) const { return std::ranges::count(options_.disabled_rules, name) > 0; }

  void run_phases(std::span<const Stages> some) {
    for (const Stages& phase : some) {
      if (!is_disabled("all")) optimize(phase, whole_);
    }
  }

  void optimize(const Stages& phase, Graph& graph) {
    for (const Rules& stage : phase) {
      for (int round = 0; round < kMaxRounds; ++round) {
        if (!apply(stage, graph)) break;
      }
    }
    for (const Node& node : graph.nodes()) {
      for (Graph* subgraph : subgraphs(node.op())) optimize(phase, *subgraph);
    }
  }

  bool apply(const Rules& stage, Graph& graph) {
    bool changed = false;
    for (const Rule& rule : stage) {
      check_interrupt();
      if (const int64_t count = is_disabled(rule.name()) ? 0 : rule.apply(graph); count > 0) {
        counts_[rule.name()] += count;
        dump(rule.name());
        changed = true;
      }
    }
    return changed;
  }

  void dump(std::string_view after) {
    if (options_.dump_directory.empty()) return;
    const std::filesystem::path directory(options_.dump_directory);
    const std::string stem = directory / fmt::format("{:03}-{}", dumps_++, after);
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(directory, reported_by_the_write);
    for (const auto& [path, text] : {std::pair(stem + ".txt", to_text(whole_)), {stem + ".dot", to_dot(whole_)}}) {
      if (!(std::ofstream(path) << text << std::flush)) {
        throw invalid_argument("cannot write the graph to {}", quote(path));
      }
    }
    verify(whole_);
  }

  Graph& whole_;
  const OptimizeOptions& options_;
  RewriteCounts counts_;
  int dumps_ = 0;
};

}  // namespace

std::vector<std::string> rule_names() {
  std::vector<std::string> names;
  for (const Stages& phase : phases()) {
    for (const Rules& stage : phase) {
      for (const Rule& rule : stage) {
        if (std::ranges::count(names, rule.name()) == 0) names.push_back(rule.name());
      }
    }
  }
  return names;
}

RewriteCounts optimize(Graph& graph, const OptimizeOptions& options, std::vector<std::string>* warnings) {
  const std::vector<std::string> names = rule_names();
  for (const std::string& name : options.disabled_rules) {
    if (name != "all" && std::ranges::count(names, name) == 0) {
      throw invalid_argument("there is no rule {}; the rules are {}", quote(name), quote_all(names));
    }
  }
  std::vector<std::string> unwanted;
  return Optimizer(graph, options).run(warnings != nullptr ? *warnings : unwanted);
}

void quantize_portably(Graph& graph, const OptimizeOptions& options) {
  std::vector<std::string> unwanted;
  if (options.quantization.is_active()) Optimizer(graph, options).run_portable(unwanted);
}

void optimize_portably(Graph& graph, OptimizeOptions options) {
  options.dump_directory.clear();
  std::vector<std::string> unwanted;
  Optimizer(graph, options).run_portable(unwanted);
}

}  // namespace stretto
