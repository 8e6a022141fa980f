#include "cli/quantize.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/failure.h"

namespace stretto::cli {
namespace {

namespace fs = std::filesystem;

using Files = std::vector<std::string>;

// Folders of data also hold labels, licences and the like, which only their names tell from damaged inputs.
bool is_data(const fs::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  constexpr std::string_view kExtensions[] = {".npy", ".npz", ".pb", ".png", ".jpg", ".jpeg"};
  return std::ranges::count(kExtensions, extension) > 0;
}

// The files of each batch, in the order of their paths. A file is a batch, but a folder of ONNX test data is one too:
// its input_0.pb, input_1.pb and so on, without its outputs.
std::vector<Files> list_batches(const fs::path& data) {
  if (!fs::is_directory(data)) return {{data}};
  std::map<fs::path, Files> found;
  for (auto entry = fs::recursive_directory_iterator(data); entry != end(entry); ++entry) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    const bool numbered = name.ends_with(".pb") && (name.starts_with("input_") || name.starts_with("output_"));
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() && is_data(path) && !(numbered && name.starts_with("output_"))) {
      found[numbered ? path.parent_path() : path].push_back(path);
    }
  }
  if (found.empty())
    fail("{}: the calibration data is empty: there is no .npy, .npz, .pb, PNG or JPEG file", data.string());
  std::vector<Files> batches;
  for (auto& [place, files] : found) {
    std::ranges::sort(files, {}, [](const std::string& file) { return std::pair(file.size(), file); });
    batches.push_back(std::move(files));
  }
  return batches;
}

// A terminal's line is rewritten at each step. A log gets one whenever the count has doubled.
void show_progress(std::string_view stage, size_t done, size_t total) {
  const std::string line = fmt::format("{}: {} of {}", stage, done, total);
  if (isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "\r{}{}", line, done == total ? "\n" : "");
  } else if (done == total || std::has_single_bit(done)) {
    fmt::print(stderr, "{}\n", line);
  }
}

Engine calibrate(const Engine& source, const QuantizeArguments& arguments, bool quiet) {
  const std::vector<Files> batches = list_batches(arguments.data);
  Calibration calibration = arguments.calibration;
  calibration.progress = [&](std::string_view stage, size_t done, size_t total) {
    // The library only learns how many batches there are after the last.
    if (!quiet && (total > 0 || done < batches.size())) show_progress(stage, done, total > 0 ? total : batches.size());
  };
  size_t read = 0;
  std::string in_use;
  const auto next_batch = [&]() -> std::optional<Inputs> {
    in_use.clear();
    if (read == batches.size()) return std::nullopt;
    const Files& files = batches[read++];
    Inputs inputs = to_inputs(read_feeds({files, arguments.picture}, source.inputs()));
    in_use = files.front();
    return inputs;
  };
  try {
    return source.quantize(next_batch, calibration);
  } catch (const Error& error) {
    if (in_use.empty() || error.kind() != ErrorKind::kBadInput) throw;
    fail("{}: {}", in_use, error.what());
  }
}

void check_without_data(const Options& options, const QuantizeArguments& arguments) {
  const Calibration& calibration = arguments.calibration;
  if (options.ranges.empty() && options.weights.empty()) {
    fail_usage("expected --data to calibrate on; only --ranges and --weights can do without");
  }
  if (!calibration.method.empty() || calibration.percentile || calibration.max_error ||
      !calibration.save_ranges.empty()) {
    fail_usage("--method, --percentile, --max-error and --save-ranges need --data");
  }
  if (!arguments.picture.is_default()) fail_usage("--mean, --std, --pixel-range and --bgr need --data");
}

}  // namespace

void quantize(const CommonArguments& common, const QuantizeArguments& arguments) {
  const bool has_data = !arguments.data.empty();
  if (!has_data) check_without_data(common.options, arguments);
  if (arguments.output_file.empty() && (!has_data || arguments.calibration.save_ranges.empty())) {
    fail_usage("expected -o X.stretto, or --save-ranges, to keep the result");
  }
  Options options = common.options;
  if (has_data && options.precision == "int8") options.precision.clear();  // That is what it is about to become.
  Engine engine = Engine::load(common.model, options);
  if (has_data) engine = calibrate(engine, arguments, arguments.quiet || common.json);
  print_warnings(engine);

  const std::string& path = arguments.output_file;
  const Json saved = path.empty() ? Json::object() : save_engine(engine, path);
  if (common.json) {
    Json report = has_data ? Json::parse(engine.quantization_report(ReportFormat::kJson)) : Json::object();
    report.update(saved);
    return print_json(report);
  }
  if (has_data) fmt::print("{}", printable_lines(engine.quantization_report()));
  if (!path.empty()) print_saved(saved);
}

}  // namespace stretto::cli
