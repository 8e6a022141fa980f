// Turns a picture into the tensor that a model's input asks for.
#pragma once

#include <stretto/stretto.hpp>
#include <string>
#include <vector>

#include "cli/files/picture.h"

namespace stretto::cli {

// An element is (pixel - mean) / deviation. Each list is empty, or has one value, or one for each of the model's
// channels.
struct PictureOptions {
  std::vector<double> mean;
  std::vector<double> deviation;
  int pixel_range = 0;  // the value of white, 1 or 255; at 0, the one whose unit the mean and deviation are in
  bool bgr = false;

  bool is_default() const { return mean.empty() && deviation.empty() && pixel_range == 0 && !bgr; }
};

struct PictureInput {
  Tensor tensor;
  std::string steps;  // what was done to the picture, for the user to check
};

PictureInput to_input(const Picture& picture, const Port& port, const PictureOptions& options);

}  // namespace stretto::cli
