// The back end that runs convolutions and matrix products on oneDNN.
#pragma once

#include <memory>

#include "backends/onednn/library.h"
#include "ir/layer_set.h"
#include "runtime/backend.h"

namespace stretto::onednn {

struct Options {
  Kernels kernels = Kernels::kTuned;
  DType precision = DType::kF32;
  LayerSet keep_f32;
};

/// Throws an error that says why oneDNN cannot be used.
const Module& load_module();

/// `cpu` stands in at the sizes for which oneDNN turns out to have no kernel.
std::shared_ptr<Backend> make_backend(const Module& module, Options options, std::shared_ptr<Backend> cpu);

}  // namespace stretto::onednn
