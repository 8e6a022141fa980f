// stretto rules: lists the rewrite rules that the passes consist of.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"

namespace stretto::cli {

void list_rules(bool json) {
  if (json) return print_json({{"rules", rules()}});
  fmt::print("{}\n", fmt::join(rules(), "\n"));
}

}  // namespace stretto::cli
