// stretto build and stretto export: write a model as an engine file, or as ONNX.
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/progress.h"

namespace stretto::cli {
namespace {

using Writer = void (Engine::*)(const std::filesystem::path&) const;

Json write_file(const Engine& engine, Writer write, const std::string& path) {
  try {
    with_progress("saving", [&] { (engine.*write)(path); });
  } catch (const Error& error) {
    fail("{}", error.what());  // A file that cannot be written is a failure, not a wrong call.
  }
  return {{"file", path}, {"bytes", std::filesystem::file_size(path)}};
}

void convert(const CommonArguments& common, const BuildArguments& arguments, Writer write) {
  const Engine engine = load_engine(common.model, common.options);
  if (!arguments.examples.files.empty()) engine.run(to_inputs(read_feeds(arguments.examples, engine.inputs())));
  print_warnings(engine);
  const Json saved = write_file(engine, write, arguments.output_file);
  common.json ? print_json(saved) : print_saved(saved);
}

}  // namespace

Json save_engine(const Engine& engine, const std::string& path) { return write_file(engine, &Engine::save, path); }

void print_saved(const Json& saved) {
  fmt::print("wrote {}, {:.2f} MB\n", printable(saved["file"].get<std::string>()), saved["bytes"].get<double>() / 1e6);
}

void build(const CommonArguments& common, const BuildArguments& arguments) {
  convert(common, arguments, &Engine::save);
}

void export_onnx(const CommonArguments& common, const BuildArguments& arguments) {
  convert(common, arguments, &Engine::export_onnx);
}

}  // namespace stretto::cli
