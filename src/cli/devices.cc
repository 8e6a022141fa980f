// stretto devices: lists the back ends and devices that are usable on this machine.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"

namespace stretto::cli {

void list_devices(bool json) {
  if (json) {
    Json report = {{"backends", backends()}, {"devices", Json::array()}};
    for (const auto& [name, description] : devices()) {
      report["devices"].push_back({{"name", name}, {"description", description}});
    }
    return print_json(report);
  }
  fmt::print("back ends: {}\n", fmt::join(backends(), ", "));
  for (const auto& [name, description] : devices()) fmt::print("{:10} {}\n", name, printable(description));
}

}  // namespace stretto::cli
