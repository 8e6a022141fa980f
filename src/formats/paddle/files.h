// The names that Paddle's files go by.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace stretto::paddle {

/// The program that a path prefix or a .pdiparams file stands for. Any other path is returned as it is.
std::string program_named_by(const std::string& path);

/// Those of a folder's files that are programs. Of a model that is there in both generations, only Paddle 3's counts.
std::vector<std::string> programs_among(const std::string& folder, std::span<const std::string> names);

/// What the combined parameters of a program may be called, from the most likely.
std::vector<std::string> parameter_file_names(const std::string& program);

bool is_file(const std::string& path);

}  // namespace stretto::paddle
