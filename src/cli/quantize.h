// stretto quantize: calibrates a model on a folder of inputs, and saves it as an engine file.
#pragma once

#include "cli/commands.h"

namespace stretto::cli {

struct QuantizeArguments {
  std::filesystem::path data;
  PictureOptions picture;
  Calibration calibration;
  std::string output_file;
  bool quiet = false;
};

void quantize(const CommonArguments& common, const QuantizeArguments& arguments);

}  // namespace stretto::cli
