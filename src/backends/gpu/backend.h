// The back end that CUDA and OpenCL share.
#pragma once

#include <memory>

#include "runtime/backend.h"

namespace stretto::gpu {

class Gpu;

struct Options {
  bool use_libraries = true;  ///< Otherwise only generated kernels run.
  int64_t workspace_limit = int64_t{256} << 20;
  bool tune = false;
};

std::shared_ptr<Backend> make_backend(std::string name, std::shared_ptr<Gpu> gpu, const Options& options = {});

}  // namespace stretto::gpu
