// Compiles CUDA source with NVRTC, which needs neither a device nor a driver.
#pragma once

#include <string>

namespace stretto::gpu::cuda {

/// Safe to use from many threads.
class Compiler {
 public:
  /// For a device's architecture, such as 90. Throws where NVRTC is missing, or no longer knows so old a device.
  explicit Compiler(int architecture);

  /// "NVRTC 13.0 --std=c++17 --gpu-architecture=sm_90".
  const std::string& description() const { return description_; }

  /// A cubin; or, for a device that is newer than NVRTC, PTX that the driver finishes.
  std::string compile(const std::string& source) const;

 private:
  bool makes_cubin_;
  std::string target_option_;
  std::string description_;
};

}  // namespace stretto::gpu::cuda
