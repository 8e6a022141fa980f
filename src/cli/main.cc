// The stretto command's arguments, help and exit status.
#include <CLI/CLI.hpp>
#include <array>
#include <charconv>
#include <cstdio>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/quantize.h"

namespace stretto::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

constexpr const char* kExamples = R"(Examples:
  stretto inspect model.onnx
  stretto run model.onnx x=input.npy -o outputs.npz
  stretto bench model.onnx --threads 1
  stretto verify model.onnx --precision bf16
  stretto build model.onnx -o model.stretto
  stretto export model.keras -o model.onnx
  stretto quantize model.onnx --data samples/ -o int8.stretto

`stretto COMMAND --help` tells more. The exit status is 0, or 1 for a failure, or 2 for a wrong call.)";

constexpr const char* kRunExamples = R"(Examples:
  stretto run model.onnx inputs.npz -o outputs.npz
  stretto run bert.onnx input_ids=ids.npy attention_mask=mask.npy
  stretto run resnet.onnx cat.jpg --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --labels imagenet.txt
  stretto run ultraface.onnx photo.png --mean 127 --std 128
  stretto run yunet.onnx photo.png --bgr --pixel-range 255 --shape input=1x3x640x640)";

constexpr const char* kInspectExamples = R"(Examples:
  stretto inspect model.onnx
  stretto inspect model.onnx --shape image=1x3x224x224 --json
  stretto inspect model.onnx --dot | dot -Tsvg -o model.svg

Nothing is run, and a model that cannot run is described too.)";

constexpr const char* kBenchExamples = R"(Examples:
  stretto bench resnet.onnx --threads 1
  stretto bench bert.onnx --shape input_ids=1x128 --shape attention_mask=1x128 --profile
  stretto bench resnet.onnx --html profile.html --trace trace.json
  stretto bench detector.onnx photo.jpg --runs 100 --json)";

constexpr const char* kVerifyExamples = R"(Examples:
  stretto verify model.onnx --backend cuda --precision f16
  stretto verify resnet.onnx cat.jpg --ranges resnet.json --tolerance 0.05
  stretto verify model.onnx inputs.npz --expect outputs.npz

An output's error is its largest difference over its largest expected magnitude. Where one is beyond the tolerance, or
holds a NaN, the report names the first layer at fault and the exit status is 1.)";

constexpr const char* kDevicesExamples = R"(Examples:
  stretto devices
  stretto devices --json)";

constexpr const char* kRulesExamples = R"(Examples:
  stretto rules
  stretto inspect model.onnx --disable-rule fuse-attention)";

constexpr const char* kBuildExamples = R"(Examples:
  stretto build resnet.onnx -o resnet.stretto --precision bf16
  stretto build traced.pt -o traced.stretto --shape x=?x3x224x224
  stretto build traced.pt example.npz -o traced.stretto

FILE gives inputs to run once, for a model whose graph depends on them.)";

constexpr const char* kExportExamples = R"(Examples:
  stretto export saved_model/ -o model.onnx
  stretto export traced.pt -o traced.onnx --shape x=?x3x224x224
  stretto export int8.stretto -o qdq.onnx

FILE gives inputs to run once, for a model whose graph depends on them.)";

constexpr const char* kQuantizeExamples = R"(Examples:
  stretto quantize resnet.onnx --data photos/ --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 -o resnet.stretto
  stretto quantize bert.onnx --data batches/ --max-error 0.05 --save-ranges bert.json -o bert.stretto
  stretto quantize yolo.onnx --ranges tensorrt.cache -o yolo.stretto
  stretto quantize gpt2.onnx --weights int4 -o gpt2.stretto)";

// NAME=1x3x224x224, where "?" leaves a size free.
void add_shape(std::string_view option, const std::string& argument, std::map<std::string, Shape>& shapes) {
  const auto malformed = [&] {
    fail_usage("{} {}: expected NAME=1x3x224x224, with ? for a free size", option, argument);
  };
  const size_t equals = argument.rfind('=');
  if (equals == 0 || equals == std::string::npos) malformed();
  Shape shape;
  for (size_t start = equals + 1, end = start; end < argument.size(); start = end + 1) {
    end = std::min(argument.find_first_of("x,", start), argument.size());
    int64_t& size = shape.emplace_back(-1);
    if (argument.compare(start, end - start, "?") == 0) continue;
    const auto [stop, error] = std::from_chars(argument.data() + start, argument.data() + end, size);
    if (error != std::errc() || stop != argument.data() + end || size < -1) malformed();
  }
  if (!shapes.emplace(argument.substr(0, equals), shape).second) {
    fail_usage("{} is given twice for \"{}\"", option, argument.substr(0, equals));
  }
}

// NAME=VALUE, where the value may have a unit, as in memory=2GiB.
void add_limit(const std::string& argument, std::map<std::string, int64_t>& limits) {
  const size_t equals = std::min(argument.find('='), argument.size());
  try {
    std::string value = argument.substr(equals + 1);
    const std::string problem = CLI::AsSizeValue(/*kb_is_1000=*/true)(value);
    if (!problem.empty()) throw std::invalid_argument(problem);
    limits[argument.substr(0, equals)] = std::stoll(value);
  } catch (const std::exception&) {
    fail_usage("--limit {}: expected NAME=NUMBER, such as memory=2GiB or run_ms=500", argument);
  }
}

// An option that may be repeated, and takes one word each time so that it never swallows a file.
template <class Value>
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<Value>& values, const std::string& type,
                      const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->option_text(type);
}

// The same, for one whose words are parsed one by one.
void add_parsed_list(CLI::App& command, const std::string& name, const std::function<void(const std::string&)>& parse,
                     const std::string& type, const std::string& help) {
  const auto parse_all = [parse](const std::vector<std::string>& words) { std::ranges::for_each(words, parse); };
  command.add_option_function<std::vector<std::string>>(name, parse_all, help)
      ->allow_extra_args(false)
      ->option_text(type);
}

void add_shapes(CLI::App& command, const std::string& name, std::map<std::string, Shape>& shapes,
                const std::string& type, const std::string& help) {
  add_parsed_list(
      command, name, [name, &shapes](const std::string& word) { add_shape(name, word, shapes); }, type, help);
}

void add_path(CLI::App& command, const std::string& name, std::filesystem::path& path, const std::string& type,
              const std::string& help) {
  const auto assign = [&path](const std::string& given) { path = given; };
  command.add_option_function<std::string>(name, assign, help)->option_text(type);
}

void add_device_options(CLI::App& command, Options& options) {
  command.option_defaults()->group("Devices");
  add_shapes(command, "--typical-shape", options.typical_shapes, "NAME=1x128", "Plan for these sizes while loading");
  command.add_flag("--tune", options.tune, "Time the candidate kernels at those sizes, and keep the fastest");
  command
      .add_option_function<int64_t>(
          "--workspace-limit", [&options](int64_t bytes) { options.workspace_limit = bytes; },
          "The most memory for one kernel of a library (default: 256MiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->option_text("SIZE");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& purpose, const char* examples,
                      CommonArguments& common) {
  CLI::App& command = *app.add_subcommand(name, purpose)->footer(examples);
  Options& options = common.options;
  command.add_option("MODEL", common.model, "The model's file or folder")->required()->option_text(" ");
  command.add_flag("--json", common.json, "Report as JSON");

  command.option_defaults()->group("Loading");
  command.add_option("--backend", options.backend, "cpu (default), or another that `stretto devices` lists")
      ->option_text("NAME");
  command.add_option("--precision", options.precision, "The type to compute in (default: f32)")->option_text("NAME");
  add_list(command, "--keep-f32", options.keep_f32, "LAYER", "Keep a layer, or a kind of operator, in f32");
  add_path(command, "--ranges", options.ranges, "FILE", "Run in int8 by saved ranges, or by a cache of TensorRT's");
  command.add_option("--weights", options.weights, "Round the weights alone")->option_text("int8|int4");
  command.add_option("--threads", options.threads, "Threads to use (default: the cores this process may use)")
      ->option_text("N");
  add_shapes(command, "--shape", options.shapes, "NAME=1x3x?x?", "Fix an input's sizes; ? leaves one free");
  command.add_option("--signature", options.signature, "Of a SavedModel (default: serving_default)")
      ->option_text("NAME");
  add_path(command, "--params", options.params, "FILE", "A Paddle program's parameters (default: beside it)");
  command.add_flag("--lod-outputs", options.lod_outputs, "Add an output NAME.lod for each that has a LoD in Paddle");
  add_list(command, "--cut-input", options.inputs, "NAME", "Make this value of the graph an input");
  add_list(command, "--cut-output", options.outputs, "NAME", "Make this value of the graph an output");
  add_list(command, "--disable-rule", options.disabled_rules, "RULE", "Switch off one of `stretto rules`, or all");
  add_path(command, "--dump", options.dump_directory, "FOLDER",
           "Write the graph there, as text and for Graphviz, after each rule that changes it");
  add_parsed_list(
      command, "--limit", [&options](const std::string& word) { add_limit(word, options.limits); }, "NAME=2GiB",
      "memory, load_ms, run_ms, nesting, inlining, folding, decompressed or loop_iterations");
  add_device_options(command, options);
  command.option_defaults()->group("Options");
  return command;
}

void add_picture_options(CLI::App& command, PictureOptions& picture) {
  command.option_defaults()->group("Pictures (stretched to the input's size; each element is (pixel - mean) / std)");
  add_list(command, "--mean", picture.mean, "M[,M,M]", "In the model's channel order (default: 0)")->delimiter(',');
  add_list(command, "--std", picture.deviation, "S[,S,S]", "In the model's channel order (default: 1)")->delimiter(',');
  command
      .add_option("--pixel-range", picture.pixel_range,
                  "The value of white (default: 255 where a mean or std is above 1, otherwise 1)")
      ->check(CLI::IsMember({1, 255}))
      ->option_text("1|255");
  command.add_flag("--bgr", picture.bgr, "Put blue first");
  command.option_defaults()->group("Options");
}

void add_inputs(CLI::App& command, InputArguments& inputs) {
  command.add_option("FILE", inputs.files, "An input, as FILE or NAME=FILE: .npy, .npz, ONNX .pb, PNG or JPEG")
      ->option_text("...");
  add_picture_options(command, inputs.picture);
}

const CLI::Range& at_least_one() {
  static const CLI::Range kRange(1, std::numeric_limits<int>::max());
  return kRange;
}

void add_run_options(CLI::App& command, RunArguments& arguments) {
  add_inputs(command, arguments.inputs);
  command.add_option("-o,--output", arguments.output_file, "Save the outputs, by name")->option_text("OUT.npz");
  auto* labels = command.add_option("--labels", arguments.labels_file, "Print the top classes; one label a line")
                     ->option_text("FILE");
  command.add_option("--top", arguments.top, "How many classes to print (default: 5)")
      ->check(at_least_one())
      ->needs(labels)
      ->option_text("N");
}

void add_inspect_options(CLI::App& command, InspectArguments& arguments) {
  const auto assign = [&arguments](const std::string& file) { arguments.dot_file = file; };
  command
      .add_option_function<std::string>("--dot", assign, "Draw the graph for Graphviz (default: to standard output)")
      ->expected(0, 1)
      ->default_str("-")
      ->option_text("[FILE]");
}

void add_seed(CLI::App& command, unsigned& seed) {
  command.add_option("--seed", seed, "For the inputs that no file gives (default: 0)")->option_text("N");
}

void add_bench_options(CLI::App& command, BenchArguments& arguments) {
  add_inputs(command, arguments.inputs);
  auto* seconds = command.add_option("--seconds", arguments.seconds, "How long to measure (default: 2)")
                      ->check(CLI::Range(0.0, 86400.0))
                      ->option_text("S");
  command.add_option("--runs", arguments.runs, "Measure this many runs instead")
      ->check(at_least_one())
      ->excludes(seconds)
      ->option_text("N");
  add_seed(command, arguments.seed);
  command.add_flag("--profile", arguments.profile, "Also report each layer's time, kernel and arithmetic rate");
  command.add_option("--trace", arguments.trace_file, "Profile, and write a trace for Perfetto or chrome://tracing")
      ->option_text("X.json");
  command.add_option("--html", arguments.html_file, "Profile, and write a page with the graph coloured by time")
      ->option_text("X.html");
}

void add_verify_options(CLI::App& command, VerifyArguments& arguments) {
  add_inputs(command, arguments.inputs);
  add_list(command, "--expect", arguments.expected_files, "[NAME=]FILE",
           "Compare with these outputs, not with reference");
  const auto assign = [&arguments](double given) { arguments.tolerance = given; };
  command
      .add_option_function<double>("--tolerance", assign, "The error allowed (default: f32 1e-4, f16 0.02, others 0.1)")
      ->option_text("X");
  add_seed(command, arguments.seed);
}

void add_build_options(CLI::App& command, BuildArguments& arguments, const char* meaning, const char* example) {
  add_inputs(command, arguments.examples);
  command.add_option("-o,--output", arguments.output_file, meaning)->required()->option_text(example);
}

void add_quantize_options(CLI::App& command, QuantizeArguments& arguments) {
  Calibration& calibration = arguments.calibration;
  const auto add_number = [&](const std::string& name, std::optional<double>& number, const std::string& help) {
    command.add_option_function<double>(name, [&number](double given) { number = given; }, help)->option_text("X");
  };
  add_path(command, "--data", arguments.data, "DIR", "Typical inputs: each .npy, .npz, .pb, PNG or JPEG is a batch");
  command.add_option("-o,--output", arguments.output_file, "The engine file to write")->option_text("X.stretto");
  command.add_option("--method", calibration.method, "minmax (default), percentile or entropy")->option_text("NAME");
  add_number("--percentile", calibration.percentile, "For that method (default: 99.99)");
  add_number("--max-error", calibration.max_error, "Keep the worst layers in float until the error is at most this");
  add_path(command, "--save-ranges", calibration.save_ranges, "FILE", "Write the ranges, for --ranges");
  command.add_flag("-q,--quiet", arguments.quiet, "Show no progress");
  add_picture_options(command, arguments.picture);
}

CLI::App& add_listing(CLI::App& app, const std::string& name, const std::string& purpose, const char* examples,
                      CommonArguments& common) {
  CLI::App& command = *app.add_subcommand(name, purpose)->footer(examples);
  command.add_flag("--json", common.json, "Report as JSON");
  return command;
}

void dispatch(int argc, char** argv) {
  CommonArguments common;
  RunArguments run_arguments;
  InspectArguments inspect_arguments;
  BenchArguments bench_arguments;
  VerifyArguments verify_arguments;
  BuildArguments build_arguments;
  QuantizeArguments quantize_arguments;

  CLI::App app("Stretto runs trained neural networks.", "stretto");
  app.footer(kExamples)->require_subcommand(0, 1);
  app.set_version_flag("--version", fmt::format("stretto {}", version()));
  auto& run_command = add_command(app, "run", "Run a model on arrays or pictures", kRunExamples, common);
  auto& inspect_command = add_command(app, "inspect", "Describe a model and how it will run", kInspectExamples, common);
  auto& bench_command = add_command(app, "bench", "Measure a model's latency", kBenchExamples, common);
  auto& verify_command =
      add_command(app, "verify", "Compare a back end and precision with the reference", kVerifyExamples, common);
  auto& build_command = add_command(app, "build", "Save a model as an engine file", kBuildExamples, common);
  auto& export_command = add_command(app, "export", "Save a model as ONNX", kExportExamples, common);
  auto& quantize_command =
      add_command(app, "quantize", "Calibrate a model for int8, and save it", kQuantizeExamples, common);
  auto& devices_command =
      add_listing(app, "devices", "List the back ends and devices that are usable here", kDevicesExamples, common);
  auto& rules_command =
      *add_listing(app, "rules", "List the passes' rewrite rules, in order", kRulesExamples, common).alias("passes");
  add_run_options(run_command, run_arguments);
  add_inspect_options(inspect_command, inspect_arguments);
  add_bench_options(bench_command, bench_arguments);
  add_verify_options(verify_command, verify_arguments);
  add_build_options(build_command, build_arguments, "The engine file to write", "X.stretto");
  add_build_options(export_command, build_arguments, "The ONNX file to write", "X.onnx");
  add_quantize_options(quantize_command, quantize_arguments);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail_usage("{}\nSee `stretto {}--help`.", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + ' ');
  }

  if (run_command) return run(common, run_arguments);
  if (inspect_command) return inspect(common, inspect_arguments);
  if (bench_command) return bench(common, bench_arguments);
  if (verify_command) return verify(common, verify_arguments);
  if (build_command) return build(common, build_arguments);
  if (export_command) return export_onnx(common, build_arguments);
  if (quantize_command) return quantize(common, quantize_arguments);
  if (devices_command) return list_devices(common.json);
  if (rules_command) return list_rules(common.json);
  fail_usage(
      "expected a command: run, inspect, bench, verify, build, export, quantize, devices or rules\nSee `stretto "
      "--help`.");
}

// As the library prints it, but a name in a message cannot steer the terminal.
void print_log(LogLevel level, std::string_view message) {
  constexpr std::array kLevels{"off", "error", "warning", "info", "debug"};
  const char* name = kLevels.at(static_cast<size_t>(level));
  std::fputs(fmt::format("stretto {}: {}\n", name, printable_lines(message)).c_str(), stderr);
}

int report(std::string_view message, int status) {
  std::fflush(stdout);  // so that a report comes before its verdict
  std::fputs(fmt::format("stretto: {}\n", printable_lines(message)).c_str(), stderr);
  return status;
}

}  // namespace
}  // namespace stretto::cli

int main(int argc, char** argv) {
  using namespace stretto::cli;
  try {
    stretto::set_log_callback(print_log);
    dispatch(argc, argv);
    return std::fflush(stdout) == 0 ? 0 : report("cannot write to standard output", kFailure);
  } catch (const stretto::Error& error) {
    return report(error.what(), error.kind() == stretto::ErrorKind::kInvalidArgument ? kWrongCall : kFailure);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailure);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
}
