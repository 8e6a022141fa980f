#include "api/insight/inspection.h"

#include <algorithm>

#include "api/insight/stand_ins.h"
#include "api/insight/summary.h"
#include "base/text.h"
#include "formats/unsupported_operators.h"
#include "ir/text/dot.h"

namespace stretto {
namespace {

using Shapes = std::map<std::string, Ints, std::less<>>;

/// The typical shapes, and for the other inputs their own with a free batch as 1. Throws where that leaves a size free.
Shapes shapes_to_count(const Engine& engine) {
  if (!engine.options().typical_shapes.empty()) return engine.options().typical_shapes;
  Bindings batches;
  for (const Port& port : engine.inputs()) {
    const std::string* symbol = port.shape && !port.shape->empty() ? port.shape->front().symbol_name() : nullptr;
    if (symbol != nullptr) batches[*symbol] = 1;
  }
  const auto is_known = [&](const Dim& size) {
    return size.is_constant() || (size.symbol_name() != nullptr && batches.contains(*size.symbol_name()));
  };
  Shapes shapes;
  for (const Port& port : engine.inputs()) {
    if (!port.shape || !std::ranges::all_of(*port.shape, is_known)) {
      throw bad_input("input {} has free sizes; give its shape", quote(port.name));
    }
    shapes[port.name] = evaluate(*port.shape, batches);
  }
  return shapes;
}

Cost count_cost(Engine& engine) {
  Cost cost{shapes_to_count(engine)};
  const std::shared_ptr<const Plan> plan = engine.prepare(cost.shapes);
  for (const Plan::Step& step : plan->steps) cost.flops += step.flops;
  cost.arena_bytes = plan->arena_bytes;
  cost.device_arena_bytes = plan->device_arena_bytes;
  cost.complete = engine.variant()->program.has_one_stage();
  return cost;
}

class Inspection final : public Report {
 public:
  Inspection(const Blob& content, const std::string& path, EngineOptions options) : options_(std::move(options)) {
    // An importer may only meet some unsupported operators once it has got past others.
    while (!attempt(content, path)) {
    }
    summary_ = engine_ ? summarize(*engine_) : Summary{options_.backend.name, "", options_.backend.precision};
    if (model_ && !passed()) {  // What the file declares is surer than what follows from a stand-in.
      summary_.metadata = model_->metadata();
      summary_.inputs = model_->inputs();
      summary_.outputs = model_->outputs();
    }
    summary_.findings = findings_;
  }

  bool passed() const override { return findings_.obstacle.empty(); }

  std::string write(ReportFormat format) const override {
    if (format == ReportFormat::kText) return to_text(summary_);
    if (format == ReportFormat::kJson) return to_json(summary_);
    if (format != ReportFormat::kDot) throw invalid_argument("an inspection is text, JSON or DOT");
    if (const auto variant = engine_ ? engine_->variant() : nullptr) return to_dot(variant->graph);
    throw unsupported("there is no graph to draw: {}", passed() ? findings_.reason_for_no_cost : findings_.obstacle);
  }

 private:
  /// Goes as far as it can. False if there are new stand-ins to try again with.
  bool attempt(const Blob& content, const std::string& path) {
    try {
      const auto allowance = std::make_shared<Allowance>(options_.limits);
      const LoadScope scope(allowance);
      model_ = open_model(content, path, options_.import);
      engine_ = std::make_unique<Engine>(model_, options_);
      add_cost();
      return true;
    } catch (const Error& error) {
      const bool is_wrong_call = error.kind() == ErrorKind::kInvalidArgument;
      const bool is_no_model = !model_ && error.kind() != ErrorKind::kUnsupported;
      if (is_wrong_call || (passed() && (is_no_model || error.kind() == ErrorKind::kInternal))) throw;
      const bool has_more = add_stand_ins(error);
      if (passed() || has_more) findings_.obstacle += (passed() ? "" : "; and ") + std::string(error.what());
      return !has_more;
    }
  }

  /// This also builds a graph that has been waiting for its inputs.
  void add_cost() {
    try {
      const Cost cost = count_cost(*engine_);
      if (passed()) findings_.cost = cost;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kLimit) throw;
      findings_.reason_for_no_cost = error.what();
    }
  }

  bool add_stand_ins(const Error& refusal) {
    const size_t known = findings_.unsupported.size();
    for (const std::string& name : refused_operators(refusal)) {
      if (options_.import.operators.emplace(name, stand_in_for(name)).second) findings_.unsupported.push_back(name);
    }
    return findings_.unsupported.size() > known;
  }

  EngineOptions options_;
  std::shared_ptr<const Model> model_;
  std::unique_ptr<Engine> engine_;
  Findings findings_;
  Summary summary_;
};

}  // namespace

std::unique_ptr<Report> inspect(const Blob& content, const std::string& path, EngineOptions options) {
  return std::make_unique<Inspection>(content, path, std::move(options));
}

}  // namespace stretto
