// The tuned back end for CPUs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/layer_set.h"
#include "runtime/backend.h"

namespace stretto {

/// The instruction sets that this processor can run, from the plainest to the best.
std::vector<std::string> cpu_instruction_sets();

/// Uses the best instruction set up to `cap`, or if that is empty, up to the environment's STRETTO_ISA.
/// The constant weights of products are stored as `precision`, but for those of `keep_f32`.
std::shared_ptr<Backend> make_cpu_backend(const std::string& cap, DType precision = DType::kF32,
                                          const LayerSet& keep_f32 = {});

}  // namespace stretto
