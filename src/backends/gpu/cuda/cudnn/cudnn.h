// Convolution and attention by cuDNN's graph API.
#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/cuda/context.h"
#include "backends/gpu/cuda/recent_cache.h"
#include "backends/gpu/driver.h"

struct cudnnContext;

namespace stretto::gpu::cuda::cudnn {

class Graph;
struct KernelCache;

/// Loads the library when it is first needed. One thread uses it at a time, but any number may launch its kernels.
class Cudnn {
 public:
  explicit Cudnn(std::shared_ptr<const Context> context) : context_(std::move(context)) {}

  /// As Driver's `library_kernels`. The context is current.
  std::vector<LibraryKernel> kernels(const ConvProblem& problem, int64_t workspace_limit, int count);
  std::vector<LibraryKernel> kernels(const AttentionProblem& problem, int64_t workspace_limit, int count);

 private:
  static constexpr size_t kRememberedFamilies = 256;

  std::vector<LibraryKernel> kernels(Graph graph, int64_t workspace_limit, int count);

  std::shared_ptr<const Context> context_;
  std::shared_ptr<cudnnContext> handle_;  ///< For planning only.
  RecentCache<std::shared_ptr<KernelCache>> kernel_caches_{kRememberedFamilies};
};

}  // namespace stretto::gpu::cuda::cudnn
