// Reads the files named on the command line and matches them to a model's inputs.
#pragma once

#include <stretto/stretto.hpp>
#include <string>
#include <vector>

#include "cli/picture_input.h"
#include "cli/text.h"

namespace stretto::cli {

struct InputArguments {
  std::vector<std::string> files;  // each FILE or NAME=FILE
  PictureOptions picture;
};

// The value of one input, and where it came from.
struct Feed {
  std::string name;
  Tensor tensor;
  std::string origin;
};

// Values that have a name go to that input, and the rest fill the other inputs in order. Inputs may remain without one.
std::vector<Feed> read_feeds(const InputArguments& arguments, const std::vector<Port>& ports);
// The same for the values expected of outputs: one for each, false where no file gives it.
std::vector<Tensor> read_expected(const std::vector<std::string>& files, const std::vector<Port>& outputs);

Inputs to_inputs(const std::vector<Feed>& feeds);
void print_feeds(const std::vector<Feed>& feeds);
Json describe_feeds(const std::vector<Feed>& feeds);

}  // namespace stretto::cli
