#include "api/insight/profile_report.h"

#include <algorithm>

#include "api/insight/json.h"
#include "api/insight/profile_page.h"
#include "base/text.h"
#include "runtime/profile.h"

namespace stretto {
namespace {

// Enough to show how runs vary, in a file that viewers open at once.
constexpr int kMaxTracedRuns = 10;
constexpr size_t kMaxTracedCalls = 100'000;

using Clock = Profile::Clock;

void add_means(const Profile& profile, Timings& timings) {
  const double runs = timings.runs;
  for (const Profile::Entry& entry : profile.entries()) {
    timings.milliseconds += entry.seconds * 1e3 / runs;
    timings.flops += entry.flops / runs;
  }
  for (const Profile::Entry& entry : profile.entries()) {
    const double milliseconds = entry.seconds * 1e3 / runs;
    timings.layers.push_back({entry.node, LayerName(*entry.node), std::string(entry.kernel), to_string(entry.shape),
                              static_cast<double>(entry.calls) / runs, milliseconds,
                              milliseconds > 0 ? milliseconds / timings.milliseconds : 0, entry.flops / runs});
  }
  timings.arena_bytes = profile.arena_bytes();
  timings.device_arena_bytes = profile.device_arena_bytes();
}

std::string table(const Timings& timings) {
  size_t kernel_width = std::string_view("kernel").size();
  size_t shape_width = std::string_view("result").size();
  for (const LayerTiming& layer : timings.layers) {
    kernel_width = std::max(kernel_width, layer.kernel.size());
    shape_width = std::max(shape_width, layer.shape.size());
  }
  const auto line = [&](std::string_view time, std::string_view share, std::string_view rate, std::string_view kernel,
                        std::string_view shape, std::string_view name) {
    return fmt::format("{:>9} {:>6} {:>8}  {:{}}  {:{}}  {}\n", time, share, rate, kernel, kernel_width, shape,
                       shape_width, name);
  };
  std::string text = line("ms", "share", "GFLOP/s", "kernel", "result", "layer");
  for (const LayerTiming& layer : timings.layers) {
    text += line(fmt::format("{:.3f}", layer.milliseconds), fmt::format("{:.1f}%", layer.share * 100),
                 layer.rate_text(), layer.kernel, layer.shape,
                 fmt::format("{} ({}){}", escape(layer.name.title()), layer.name.operation,
                             layer.calls > 1 ? fmt::format(", {:.0f} calls", layer.calls) : ""));
  }
  return text + fmt::format("{:9.3f} in all, as the mean of {}; {}, in an arena of {}\n", timings.milliseconds,
                            plural(timings.runs, "run"), with_unit(timings.flops, "FLOP"),
                            with_unit(static_cast<double>(timings.arena_bytes), "B"));
}

std::string json(const Timings& timings) {
  Json nodes = Json::array();
  for (const LayerTiming& layer : timings.layers) {
    nodes.emplace_back(layer_json(layer.name, layer.kernel))
        .update({{"shape", layer.shape},
                 {"calls", layer.calls},
                 {"ms", layer.milliseconds},
                 {"share", layer.share},
                 {"flops", layer.flops},
                 {"gflops", layer.gflops_per_second()}});
  }
  return dump({{"runs", timings.runs},
               {"total_ms", timings.milliseconds},
               {"flops", timings.flops},
               {"arena_bytes", timings.arena_bytes},
               {"device_arena_bytes", timings.device_arena_bytes},
               {"nodes", nodes}});
}

class ProfileReport final : public Report {
 public:
  ProfileReport(Clone& clone, std::span<const Tensor* const> inputs, int runs) {
    const Engine& engine = *clone.engine();
    timings_.setting = fmt::format("{}, {}, {}", engine.options().backend.name, engine.options().backend.precision,
                                   plural(engine.threads(), "thread"));
    for (const Tensor* input : inputs) timings_.input_types.push_back(describe(*input));
    timings_.runs = runs;
    // Another thread's runs may move the state on, and so change the variant.
    variants_.push_back(clone.rehearse(inputs).variant);
    for (int run = 0; run < runs; ++run) {
      const bool traced = run < kMaxTracedRuns;
      profile_.set_event_limit(traced ? kMaxTracedCalls : 0);
      const Clock::time_point start = Clock::now();
      auto variant = clone.rehearse(inputs, &profile_).variant;
      if (traced) traced_runs_.emplace_back(start, Clock::now());
      if (variants_.back() != variant) variants_.push_back(std::move(variant));
    }
    timings_.variant = variants_.back();
    add_means(profile_, timings_);
  }

  std::string write(ReportFormat format) const override {
    switch (format) {
      case ReportFormat::kText: return table(timings_);
      case ReportFormat::kJson: return json(timings_);
      case ReportFormat::kTrace: return trace();
      case ReportFormat::kHtml: return profile_page(timings_);
      case ReportFormat::kDot: break;
    }
    throw invalid_argument("a profile is text, JSON, a trace or HTML");
  }

 private:
  Json event(const std::string& name, std::string_view category, Clock::time_point start, Clock::time_point end) const {
    using Microseconds = std::chrono::duration<double, std::micro>;
    return {{"name", name},
            {"cat", category},
            {"ph", "X"},
            {"ts", Microseconds(start - traced_runs_.front().first).count()},
            {"dur", Microseconds(end - start).count()},
            {"pid", 1},
            {"tid", 1}};
  }

  std::string trace() const {
    Json events = Json::array();
    events.push_back(
        {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "Stretto: " + timings_.setting}}}});
    for (const auto& [start, end] : traced_runs_) {
      events.push_back(event(fmt::format("run {}", events.size()), "run", start, end));
    }
    for (const Profile::Event& call : profile_.events()) {
      const LayerTiming& layer = timings_.layers[call.entry];
      events.emplace_back(event(layer.name.title(), "layer", call.start, call.end))["args"] = {
          {"operation", layer.name.operation}, {"kernel", layer.kernel}, {"shape", layer.shape}};
    }
    return dump({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}}, -1) + '\n';
  }

  std::vector<std::shared_ptr<const Variant>> variants_;
  Profile profile_;
  std::vector<std::pair<Clock::time_point, Clock::time_point>> traced_runs_;
  Timings timings_;
};

}  // namespace

std::unique_ptr<Report> record_profile(Clone& clone, std::span<const Tensor* const> inputs, int runs) {
  if (runs < 1) throw invalid_argument("a profile needs at least 1 run, not {}", runs);
  return std::make_unique<ProfileReport>(clone, inputs, runs);
}

}  // namespace stretto
