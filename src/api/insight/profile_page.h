// A profile as one web page: the graph, coloured by time, beside a table that can be sorted.
#pragma once

#include <string>

#include "api/insight/timings.h"

namespace stretto {

/// The page loads nothing. Names from the model only ever appear as the text of an element.
std::string profile_page(const Timings& timings);

}  // namespace stretto
