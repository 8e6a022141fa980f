// A fuzzer's input: the files of one model, joined into one string.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stretto::fuzz {

struct Member {
  std::string name;
  std::string content;
};

using Bundle = std::vector<Member>;

/// Each member follows a line "==> NAME <==". One whose name could lead out of a folder is dropped.
Bundle split(std::string_view input);
std::string join(const Bundle& bundle);

/// An archive that stores the members without compression, and so needs no checksums.
std::string zipped(const Bundle& bundle);

}  // namespace stretto::fuzz
