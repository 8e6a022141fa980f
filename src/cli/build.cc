// stretto build: saves a model as an engine file.
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/failure.h"

namespace stretto::cli {

void build(const CommonArguments& common, const BuildArguments& arguments) {
  const Engine engine = Engine::load(common.model, common.options);
  if (!arguments.examples.files.empty()) engine.run(to_inputs(read_feeds(arguments.examples, engine.inputs())));
  print_warnings(engine);

  const std::string& path = arguments.output_file;
  try {
    engine.save(path);
  } catch (const Error& error) {
    fail("{}", error.what());  // A file that cannot be written is a failure, not a wrong call.
  }
  const uintmax_t bytes = std::filesystem::file_size(path);
  if (common.json) return print_json({{"file", path}, {"bytes", bytes}});
  fmt::print("wrote {}, {:.2f} MB\n", printable(path), static_cast<double>(bytes) / 1e6);
}

}  // namespace stretto::cli
