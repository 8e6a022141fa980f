// Matrix products by cuBLASLt, with bias, residual and activation in its epilogue.
#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/cuda/context.h"
#include "backends/gpu/driver.h"

struct cublasLtContext;

namespace stretto::gpu::cuda {

/// Loads the library when it is first needed. One thread uses it at a time, but any number may launch its kernels.
class CublasLt {
 public:
  explicit CublasLt(std::shared_ptr<const Context> context) : context_(std::move(context)) {}

  /// As Driver's `library_kernels`. The context is current.
  std::vector<LibraryKernel> kernels(const MatMulProblem& problem, int64_t workspace_limit, int count);

 private:
  std::shared_ptr<const Context> context_;
  std::shared_ptr<cublasLtContext> handle_;  ///< Streams share it, as each call names its stream and workspace.
};

void load_cublaslt_if_present();

}  // namespace stretto::gpu::cuda
