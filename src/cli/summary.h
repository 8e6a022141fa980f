// Short descriptions of a run's outputs.
#pragma once

#include <vector>

#include "cli/files/bytes.h"
#include "cli/text.h"

namespace stretto::cli {

// Each output's type, and its values if they are few or else their range. An output of scores also shows where each
// column peaks, beside the same row of the outputs that go with it, such as a detector's boxes.
void print_summaries(const std::vector<NamedTensor>& outputs);
Json describe_summaries(const std::vector<NamedTensor>& outputs);

}  // namespace stretto::cli
