// stretto bench: measures a model's latency, on files or on inputs that it makes up.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "cli/commands.h"
#include "cli/elements.h"
#include "cli/failure.h"

namespace stretto::cli {
namespace {

// A free size follows an earlier input with an axis of the same name. Otherwise only a batch has an obvious value.
Shape choose_shape(const Port& port, const std::map<std::string, int64_t>& known_sizes) {
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>())) {
    const auto known = known_sizes.find(axis.name);
    shape.push_back(!axis.is_free() ? axis.size : known != known_sizes.end() ? known->second : shape.empty() ? 1 : -1);
  }
  if (!port.shape || std::ranges::count(shape, -1) > 0) {
    fail_usage("input \"{}\" is {}: give its sizes, as in --shape {}=1x128, or a file", port.name, type_text(port),
               port.name);
  }
  return shape;
}

// Integers are 0 or 1, which index any table of tokens or types. Masks, flags and single counts are 1, to hide nothing.
Feed make_up(const Port& port, const Shape& shape, std::mt19937& random) {
  const auto feed = [&](std::string_view kind, const std::function<double(size_t)>& value_at) {
    return Feed{port.name, generate(port.dtype, shape, value_at), std::string(kind)};
  };
  if (port.dtype == DType::kBool || port.name.find("mask") != std::string::npos ||
      (is_integer(port.dtype) && element_count(shape) == 1)) {
    return feed("ones", [](size_t) { return 1; });
  }
  if (is_float(port.dtype))
    return feed("random numbers in -1..1", [&](size_t) { return std::ldexp(random(), -31) - 1; });
  if (port.dtype == DType::kUInt8) return feed("random bytes", [&](size_t) { return random() % 256; });
  return feed("random 0s and 1s", [&](size_t) { return random() % 2; });
}

std::vector<Feed> complete_feeds(std::vector<Feed> feeds, const std::vector<Port>& ports, unsigned seed) {
  std::map<std::string, int64_t> known_sizes;
  const auto learn_sizes = [&](const Feed& feed) {
    const auto& axes = std::ranges::find(ports, feed.name, &Port::name)->shape;
    const Shape shape = feed.tensor.shape();
    for (size_t i = 0; axes && i < std::min(axes->size(), shape.size()); ++i) known_sizes[(*axes)[i].name] = shape[i];
  };
  std::ranges::for_each(feeds, learn_sizes);
  std::mt19937 random(seed);
  for (const Port& port : ports) {
    if (std::ranges::find(feeds, port.name, &Feed::name) != feeds.end()) continue;
    learn_sizes(feeds.emplace_back(make_up(port, choose_shape(port, known_sizes), random)));
  }
  return feeds;
}

double time_run(const Engine& engine, const Inputs& inputs) {
  const Stopwatch stopwatch;
  engine.run(inputs);
  return stopwatch.milliseconds();
}

// Each run's milliseconds, in rising order.
std::vector<double> time_runs(const Engine& engine, const Inputs& inputs, const BenchArguments& arguments) {
  constexpr int kWarmUpRuns = 2;
  for (int i = 0; i < kWarmUpRuns; ++i) engine.run(inputs);
  std::vector<double> times;
  const Stopwatch total;
  do {
    times.push_back(time_run(engine, inputs));
  } while (arguments.runs > 0 ? std::ssize(times) < arguments.runs : total.milliseconds() < 1000 * arguments.seconds);
  std::ranges::sort(times);
  return times;
}

}  // namespace

void bench(const CommonArguments& common, const BenchArguments& arguments) {
  const Stopwatch load_time;
  const Engine engine = Engine::load(common.model, common.options);
  const double load_ms = load_time.milliseconds();
  const auto feeds = complete_feeds(read_feeds(arguments.inputs, engine.inputs()), engine.inputs(), arguments.seed);
  const Inputs inputs = to_inputs(feeds);

  const double first_run_ms = time_run(engine, inputs);
  const std::vector<double> times = time_runs(engine, inputs, arguments);
  print_warnings(engine);
  const double median = times[(times.size() - 1) / 2];
  const double p90 = times[times.size() * 9 / 10];
  const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
  const auto profile = [&](ReportFormat format) {
    return engine.profile(inputs, static_cast<int>(times.size()), format);
  };

  if (common.json) {
    Json report = {{"inputs", describe_feeds(feeds)},
                   {"load_ms", load_ms},
                   {"first_run_ms", first_run_ms},
                   {"runs", times.size()},
                   {"median_ms", median},
                   {"min_ms", times.front()},
                   {"p90_ms", p90},
                   {"mean_ms", mean}};
    if (arguments.profile) report["profile"] = Json::parse(profile(ReportFormat::kJson));
    return print_json(report);
  }
  print_feeds(feeds);
  fmt::print("load {:.2f} ms, first run {:.2f} ms\n", load_ms, first_run_ms);
  fmt::print("latency {:.3f} ms (median of {} runs; min {:.3f}, mean {:.3f}, 90th percentile {:.3f})\n", median,
             times.size(), times.front(), mean, p90);
  if (arguments.profile) fmt::print("\n{}", printable_lines(profile(ReportFormat::kText)));
}

}  // namespace stretto::cli
