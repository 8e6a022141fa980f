// Makes up values for the inputs that no file gives.
#pragma once

#include "cli/feeds.h"

namespace stretto::cli {

// The feeds, and then one for each other port.
std::vector<Feed> complete_feeds(std::vector<Feed> feeds, const std::vector<Port>& ports, unsigned seed);

}  // namespace stretto::cli
