// Tries kernels on one problem, with made-up operands of its real sizes.
#pragma once

#include "backends/gpu/problems.h"
#include "backends/gpu/routine.h"

namespace stretto::gpu {

class Audition {
 public:
  /// Runs the twin, whose result the others must give.
  Audition(Gpu& gpu, const Extents& extents, const LibraryKernel& twin);

  /// To within the rounding of the problem's type. Throws what the kernel throws.
  bool agrees(const LibraryKernel& kernel) const;
  /// The time of one launch among many.
  double seconds(const LibraryKernel& kernel) const;

 private:
  Tensor allocate(int64_t count) const;
  Tensor noise(int64_t count, int64_t seed) const;
  LibraryOperands operands(const Tensor& output, const std::byte* workspace) const;
  std::shared_ptr<std::byte> workspace_for(const LibraryKernel& kernel) const;

  Gpu& gpu_;
  Extents extents_;
  Routine fill_;
  std::array<Tensor, 4> inputs_;
  Tensor expected_;
};

}  // namespace stretto::gpu
