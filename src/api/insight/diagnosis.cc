#include "api/insight/diagnosis.h"

#include <algorithm>
#include <limits>
#include <list>
#include <queue>

#include "api/insight/agreement.h"
#include "api/insight/flow.h"
#include "api/insight/pairing.h"
#include "runtime/observer.h"

namespace stretto {
namespace {

// Of the results of `reference`. The layers after that go uncompared.
constexpr int64_t kMaxKeptBytes = int64_t{2} << 30;

/// Keeps each value's elements, once for each time that it is computed.
class Recorder final : public Observer {
 public:
  bool wants_elements() const override { return true; }

  void after_node(const Visit& visit) override {
    for (size_t i = 0; i < visit.results.size() && bytes_ < kMaxKeptBytes; ++i) {
      kept_[visit.node.output(i)].push(visit.results[i]);
      bytes_ += visit.results[i].byte_size();
    }
  }

  /// The oldest that has not been taken yet, or no tensor.
  Tensor take(const Value* value) {
    auto& queue = kept_[value];
    if (queue.empty()) return {};
    Tensor oldest = std::move(queue.front());
    queue.pop();
    return real_numbers(*value->producer(), oldest);
  }

 private:
  std::unordered_map<const Value*, std::queue<Tensor, std::list<Tensor>>> kept_;
  int64_t bytes_ = 0;
};

/// None where one side holds steps whose scale is not at hand.
std::optional<double> compare(const Tensor& ours, const Tensor& theirs) {
  if (!theirs || (ours.dtype() != theirs.dtype() && !(is_float(ours.dtype()) && is_float(theirs.dtype())))) return {};
  return error_of(ours.reshaped({ours.count()}), theirs.reshaped({theirs.count()}));
}

/// In a loop, a layer that stands later may go wrong sooner, so faults are dated by the number of calls before them.
struct Faults {
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  LayerCheck check;
  int64_t diverged_at = kNever;
  int64_t nan_at = kNever;
};

class Comparer final : public Observer {
 public:
  Comparer(Recorder& recorded, std::unordered_map<const Value*, const Value*> pairs, double tolerance)
      : recorded_(recorded), pairs_(std::move(pairs)), tolerance_(tolerance) {}

  bool wants_elements() const override { return true; }

  void after_node(const Visit& visit) override {
    const Node& node = visit.node;
    if (!has_seen(node)) faults_.emplace(&node, Faults{{LayerName(node), std::string(visit.kernel)}});
    auto& [check, diverged_at, nan_at] = faults_.at(&node);
    for (size_t i = 0; i < visit.results.size(); ++i) {
      check.has_nan = check.has_nan || count_nans(visit.results[i]) > 0;
      const auto pair = pairs_.find(node.output(i));
      if (pair == pairs_.end()) continue;
      check.error = std::max(check.error, compare(real_numbers(node, visit.results[i]), recorded_.take(pair->second)));
    }
    if (check.error > tolerance_) diverged_at = std::min(diverged_at, calls_);
    if (check.has_nan) nan_at = std::min(nan_at, calls_);
    ++calls_;
  }

  bool has_seen(const Node& node) const { return faults_.contains(&node); }
  const Faults& faults(const Node& node) const { return faults_.at(&node); }

 private:
  Recorder& recorded_;
  std::unordered_map<const Value*, const Value*> pairs_;
  double tolerance_;
  std::unordered_map<const Node*, Faults> faults_;
  int64_t calls_ = 0;
};

enum class Verdict { kGood, kBad, kUnknown };

/// Of the bad vertices that reach one of `ends` without passing a good one, that which went wrong first.
std::optional<size_t> first_cause(const Flow& flow, Flow::Sources ends, const std::function<Verdict(size_t)>& judge,
                                  const std::function<int64_t(size_t)>& date) {
  std::optional<size_t> first;
  while (!ends.empty()) {
    const size_t latest = ends.extract(std::prev(ends.end())).value();
    const Verdict verdict = judge(latest);
    if (verdict == Verdict::kBad && (!first || date(latest) <= date(*first))) first = latest;
    if (verdict != Verdict::kGood) ends.merge(Flow::Sources(flow.vertices[latest].sources));
  }
  return first;
}

}  // namespace

std::shared_ptr<Engine> reference_engine(const Engine& engine, bool rewritten) {
  EngineOptions options{.backend = {.name = "reference"},
                        .precision_given = true,
                        .threads = engine.threads(),
                        .limits = engine.options().limits,
                        .import = engine.options().import};
  options.optimize.disabled_rules = engine.options().optimize.disabled_rules;
  if (!rewritten) options.optimize.disabled_rules = {"all"};
  return std::make_shared<Engine>(engine, std::move(options));
}

Diagnosis diagnose(Clone& clone, const Program& program, std::span<const Tensor* const> inputs,
                   std::span<const size_t> wrong, double tolerance) {
  const Engine& engine = *clone.engine();
  Recorder recorder;
  const Clone::Rehearsal theirs = Clone(reference_engine(engine, true)).rehearse(inputs, &recorder);
  Comparer comparer(recorder, pair_results(program, theirs.variant->program, engine.options()), tolerance);
  const Clone::Rehearsal ours = clone.rehearse(inputs, &comparer);

  const Flow flow = trace_flow(ours.variant->graph, [&](const Node& node) { return comparer.has_seen(node); });
  const size_t first_layer = ours.variant->graph.inputs().size();
  Diagnosis diagnosis;
  std::vector<LayerCheck>& layers = diagnosis.layers;
  for (const Flow::Vertex& vertex : std::span(flow.vertices).subspan(first_layer)) {
    layers.push_back(comparer.faults(*vertex.node).check);
  }

  Flow::Sources diverged;
  Flow::Sources with_nan;
  for (const size_t output : wrong) {
    const Flow::Sources& sources = flow.outputs[output];
    if (count_nans(ours.outputs[output]) > 0) with_nan.insert(sources.begin(), sources.end());
    const double error = output_error(ours.outputs[output], theirs.outputs[output], program);
    if (error <= tolerance || sources.empty() || *sources.rbegin() < first_layer) continue;
    diverged.insert(sources.begin(), sources.end());
    // Whatever its values were paired with, the last layer before a wrong output is as wrong.
    std::optional<double>& last = layers[*sources.rbegin() - first_layer].error;
    last = std::max(last.value_or(0), error);
  }

  const auto judge_error = [&](size_t vertex) {
    const std::optional<double> error = vertex < first_layer ? 0 : layers[vertex - first_layer].error;
    return !error ? Verdict::kUnknown : *error > tolerance ? Verdict::kBad : Verdict::kGood;
  };
  const auto judge_nans = [&](size_t vertex) {
    const bool has_nan = vertex >= first_layer ? layers[vertex - first_layer].has_nan
                                               : vertex < inputs.size() && count_nans(*inputs[vertex]) > 0;
    return has_nan ? Verdict::kBad : Verdict::kGood;
  };
  const auto dated_by = [&](int64_t Faults::* when) {
    return [&, when](size_t vertex) -> int64_t {
      return vertex < first_layer ? -1 : comparer.faults(*flow.vertices[vertex].node).*when;
    };
  };
  const auto divergence = first_cause(flow, diverged, judge_error, dated_by(&Faults::diverged_at));
  const auto nan = first_cause(flow, with_nan, judge_nans, dated_by(&Faults::nan_at));
  if (divergence) diagnosis.first_divergence = *divergence - first_layer;
  if (nan && *nan < first_layer) diagnosis.input_with_nan = engine.inputs()[*nan].name;
  if (nan && *nan >= first_layer) diagnosis.first_nan = *nan - first_layer;
  return diagnosis;
}

}  // namespace stretto
