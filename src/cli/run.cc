// stretto run: runs a model once on files, and reports or saves its outputs.
#include <nlohmann/json.hpp>

#include "cli/classes.h"
#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/files/npz.h"
#include "cli/progress.h"
#include "cli/summary.h"

namespace stretto::cli {

void run(const CommonArguments& common, const RunArguments& arguments) {
  const auto labels = arguments.labels_file.empty() ? std::vector<std::string>() : read_labels(arguments.labels_file);
  const Stopwatch load_time;
  const Engine engine = load_engine(common.model, common.options);
  const double load_ms = load_time.milliseconds();

  const std::vector<Feed> feeds = read_feeds(arguments.inputs, engine.inputs());
  const Stopwatch run_time;
  const std::vector<Tensor> results = with_progress("running", [&] { return engine.run(to_inputs(feeds)); });
  const double run_ms = run_time.milliseconds();
  print_warnings(engine);

  std::vector<NamedTensor> outputs;
  for (const Port& port : engine.outputs()) outputs.push_back({port.name, results[outputs.size()]});
  if (const std::string& path = arguments.output_file; !path.empty()) {
    concerning(path, [&] { write_file(path, encode_npz(outputs)); });
  }
  const auto ranking = labels.empty() ? std::nullopt : std::optional(rank_classes(outputs, labels, arguments.top));

  if (common.json) {
    Json report = {{"inputs", describe_feeds(feeds)}, {"outputs", describe_summaries(outputs)}};
    if (ranking) report["classes"] = describe_ranking(*ranking);
    report.update({{"load_ms", load_ms}, {"first_run_ms", run_ms}});
    return print_json(report);
  }
  print_feeds(feeds);
  ranking ? print_ranking(*ranking) : print_summaries(outputs);
  fmt::print("load {:.2f} ms, first run {:.2f} ms\n", load_ms, run_ms);
}

}  // namespace stretto::cli
