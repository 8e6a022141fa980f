// Matrix products by CLBlast, which is opened when the first is asked for.
#pragma once

#include "backends/gpu/driver.h"
#include "backends/gpu/opencl/queue.h"

namespace stretto::opencl {

/// CLBlast has no epilogue, sums halves in 16 bits, and allocates for itself in a batch; so it takes only single,
/// plain products in float32. `queue` serves to ask it for its workspace.
std::vector<gpu::LibraryKernel> clblast_kernels(const gpu::MatMulProblem& problem, int64_t workspace_limit,
                                                const Queue& queue);

}  // namespace stretto::opencl
