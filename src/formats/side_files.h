// The files that a model names beside itself, such as external weights.
#pragma once

#include <map>
#include <string>

#include "base/memory.h"

namespace stretto {

class SideFiles {
 public:
  /// `model_path` is empty for a model in memory, which has no such files.
  explicit SideFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  /// Maps each file once. A name that leads out of the model's folder is refused. That is judged on its text alone:
  /// symbolic links are the user's doing, not the model's, and a Hugging Face cache is made of them.
  const Blob& open(const std::string& name);

 private:
  std::string model_path_;
  std::map<std::string, Blob> mapped_;
};

}  // namespace stretto
