// One target for each parser. Each goes on from the parser through the passes to a run.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "fuzz/bundle.h"

namespace stretto::fuzz {

struct Target {
  std::string_view name;
  /// The endings of the members that the parser reads, and a fuzzer should therefore change.
  std::vector<std::string_view> endings;
  void (*use)(const Bundle& bundle);
};

std::span<const Target> targets();
/// Throws if there is none of that name.
const Target& target_named(std::string_view name);

/// Says whether the target took the input. It may refuse it with any error but an internal one, which is thrown.
bool exercise(const Target& target, std::string_view input);

}  // namespace stretto::fuzz
