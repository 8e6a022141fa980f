// States a problem in oneDNN's terms.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/onednn/library.h"

namespace stretto::onednn {

/// The operands as the caller has them.
struct Descriptors {
  explicit Descriptors(const Problem& problem);

  dnnl::memory::desc x;
  dnnl::memory::desc weights;
  dnnl::memory::desc weight_scales;
  dnnl::memory::desc bias;      ///< Empty if absent.
  dnnl::memory::desc residual;  ///< Empty if absent, and otherwise the operand of the first post-op.
  dnnl::memory::desc y;
};

bool fuses(const op::Unary& activation);

/// At oneDNN's first implementation of the problem; empty if it has none.
dnnl::primitive_desc describe(const Problem& problem, const Descriptors& given, const dnnl::engine& engine);

}  // namespace stretto::onednn
