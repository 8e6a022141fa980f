// stretto inspect: describes a model and how it will run.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"

namespace stretto::cli {

void inspect(const CommonArguments& common) {
  const Engine engine = Engine::load(common.model, common.options);
  if (common.json) return print_json(Json::parse(engine.summary(ReportFormat::kJson)));
  fmt::print("{}", printable_lines(engine.summary()));
}

}  // namespace stretto::cli
