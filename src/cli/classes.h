// Ranks a classifier's output and names its classes from a file of labels.
#pragma once

#include <string>
#include <vector>

#include "cli/files/bytes.h"
#include "cli/text.h"

namespace stretto::cli {

// One label a line, in UTF-8, with any line ending. A blank line is a class with no name, except at the end.
std::vector<std::string> read_labels(const std::string& path);

struct RankedClass {
  size_t index;
  std::string label;
  double probability;
  double value;  // as the model gave it
};

struct Ranking {
  NamedTensor output;
  bool softmax_applied;  // since the output was not already between 0 and 1
  std::vector<std::vector<RankedClass>> rows;
};

// The `top` classes in each row of the first output that has one value for each label.
Ranking rank_classes(const std::vector<NamedTensor>& outputs, const std::vector<std::string>& labels, size_t top);

void print_ranking(const Ranking& ranking);
Json describe_ranking(const Ranking& ranking);

}  // namespace stretto::cli
