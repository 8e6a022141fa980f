// stretto bench: measures a model's latency, on files or on inputs that it makes up.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/made_up.h"
#include "cli/progress.h"

namespace stretto::cli {
namespace {

double time_run(const Engine& engine, const Inputs& inputs) {
  const Stopwatch stopwatch;
  engine.run(inputs);
  return stopwatch.milliseconds();
}

struct Latency {
  double first_run_ms;
  std::vector<double> times;  // of the later runs, in rising order

  // By nearest rank: the least time that this share of the runs kept to.
  double percentile(size_t percent) const { return times[((times.size() * percent) - 1) / 100]; }
  double mean() const { return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()); }
};

Latency measure(const Engine& engine, const Inputs& inputs, const BenchArguments& arguments) {
  constexpr int kWarmUpRuns = 2;
  Progress progress("measuring", arguments.runs);
  Latency latency{time_run(engine, inputs), {}};
  for (int i = 0; i < kWarmUpRuns; ++i) engine.run(inputs);
  std::vector<double>& times = latency.times;
  const Stopwatch total;
  do {
    times.push_back(time_run(engine, inputs));
    progress.count_run();
  } while (arguments.runs > 0 ? std::ssize(times) < arguments.runs : total.milliseconds() < 1000 * arguments.seconds);
  std::ranges::sort(times);
  return latency;
}

Report profile(const Engine& engine, const Inputs& inputs, size_t runs, const BenchArguments& arguments) {
  const Progress progress("profiling");
  Report report = engine.record_profile(inputs, static_cast<int>(std::min<size_t>(runs, INT32_MAX)));
  if (!arguments.trace_file.empty()) save_report(report, ReportFormat::kTrace, arguments.trace_file);
  if (!arguments.html_file.empty()) save_report(report, ReportFormat::kHtml, arguments.html_file);
  return report;
}

}  // namespace

void bench(const CommonArguments& common, const BenchArguments& arguments) {
  const Stopwatch load_time;
  const Engine engine = load_engine(common.model, common.options);
  const double load_ms = load_time.milliseconds();
  const auto feeds = complete_feeds(read_feeds(arguments.inputs, engine.inputs()), engine.inputs(), arguments.seed);
  const Inputs inputs = to_inputs(feeds);

  const Latency latency = measure(engine, inputs, arguments);
  const size_t runs = latency.times.size();
  print_warnings(engine);
  std::optional<Report> layers;
  if (arguments.profile || !arguments.trace_file.empty() || !arguments.html_file.empty()) {
    layers = profile(engine, inputs, runs, arguments);
  }

  if (common.json) {
    Json report = {{"inputs", describe_feeds(feeds)},
                   {"load_ms", load_ms},
                   {"first_run_ms", latency.first_run_ms},
                   {"runs", runs},
                   {"median_ms", latency.percentile(50)},
                   {"min_ms", latency.times.front()},
                   {"p90_ms", latency.percentile(90)},
                   {"p95_ms", latency.percentile(95)},
                   {"p99_ms", latency.percentile(99)},
                   {"max_ms", latency.times.back()},
                   {"mean_ms", latency.mean()}};
    if (layers) report["profile"] = Json::parse(layers->text(ReportFormat::kJson));
    return print_json(report);
  }
  print_feeds(feeds);
  fmt::print("load {:.2f} ms, first run {:.2f} ms\n", load_ms, latency.first_run_ms);
  fmt::print("latency {:.3f} ms (median of {} runs; mean {:.3f})\n", latency.percentile(50), runs, latency.mean());
  fmt::print("  min {:.3f}, p90 {:.3f}, p95 {:.3f}, p99 {:.3f}, max {:.3f}\n", latency.times.front(),
             latency.percentile(90), latency.percentile(95), latency.percentile(99), latency.times.back());
  if (layers) fmt::print("\n{}", printable_lines(layers->text()));
}

}  // namespace stretto::cli
