// Reads from a real cubin what the driver would check a launch against.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace stand_in {

struct Signature {
  std::vector<size_t> parameter_bytes;
  unsigned most_threads = 1024;
};

/// The bytes of the image at this address, or none if it is not ELF.
std::string copy_cubin(const void* image);
/// None if the image has no such kernel.
std::optional<Signature> find_kernel(const std::string& cubin, const std::string& name);

}  // namespace stand_in
