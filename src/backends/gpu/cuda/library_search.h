// Finds one of NVIDIA's shared libraries, wherever a driver, a toolkit or pip has put it.
#pragma once

#include <string>
#include <vector>

#include "base/dynamic_library.h"

namespace stretto::gpu::cuda {

struct LibraryName {
  std::string title;       ///< "cuDNN".
  std::string soname;      ///< "libcudnn.so.9".
  std::string pip_folder;  ///< Under `nvidia`, in packages for CUDA 12. Empty for the driver, which pip lacks.
  std::string advice;      ///< How to get it.
  /// The starts of the names of the files that it opens itself. They are loaded, in order, from its own folder, since
  /// the loader would not look there, or would look at another version first.
  std::vector<std::string> companions;
};

/// Throws an unsupported error that gives the advice.
DynamicLibrary find_library(const LibraryName& name);

}  // namespace stretto::gpu::cuda
