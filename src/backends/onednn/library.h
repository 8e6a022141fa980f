// What the back end needs of oneDNN. A module, opened at run time, implements it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ir/ops.h"

namespace stretto::onednn {

/// kReference is oneDNN's plain loops. They are slow, but exact in int8 on every processor, which suits tests.
enum class Kernels { kTuned, kReference };

/// An op::Conv, or an op::MatMul of two matrices. Every operand is dense and not empty, and the sizes are as that
/// operator has them. The result is activation((product + bias + residual) * factor), perhaps quantised.
struct Problem {
  std::variant<op::MatMul, op::Conv> op;
  Ints x;
  Ints weights;
  Ints y;

  /// kF32, kBF16, kI8 or kU8. For kBF16, the operands are given in float32 and rounded.
  /// Integers have int8 weights with a scale for each output, and x has one scale.
  DType dtype = DType::kF32;
  bool zero_point = false;  ///< Of x.
  bool bias = false;
  std::optional<DType> residual;  ///< Integers are added as they are.
  float factor = 1;

  DType result = DType::kF32;
  float result_scale = 1;
  float result_zero_point = 0;

  int threads = 1;
};

struct Operands {
  const void* x;
  const void* packed_weights;
  const float* bias;
  const void* residual;
  void* y;
  std::byte* scratch;

  const float* weight_scales = nullptr;
  float scale = 1;
  int32_t zero_point = 0;
};

/// Calls `task(i)` for each i below `count` on the caller's threads, and returns when all are done. The module has no
/// threads of its own, and must not use a Team itself, as it would get a second pool.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& task)>;

/// Safe to use from many threads. Its sums of integers are exact.
class Primitive {
 public:
  virtual ~Primitive() = default;

  virtual int64_t scratch_bytes() const = 0;
  virtual int64_t packed_bytes() const = 0;
  /// Equal for two primitives exactly if they pack the same weights alike.
  virtual std::string packed_layout() const = 0;

  /// `weights` is aligned for its type.
  virtual void pack(const void* weights, void* packed, const ParallelFor& parallel_for) const = 0;
  virtual void run(const Operands& operands, const ParallelFor& parallel_for) const = 0;
};

/// What the module's one exported function, `stretto_onednn_module`, returns a pointer to.
struct Module {
  /// The module's STRETTO_VERSION. It stays the first member, and nothing else is used unless it matches the core's.
  const char* version;
  /// Whether this processor is fit for a Problem's `dtype`.
  bool (*computes)(DType dtype, Kernels kernels);
  /// Whether a Problem may have this activation. A clamp loses NaN; the others keep it.
  bool (*fuses)(const op::Unary& activation);
  /// Null if none of those kernels solves the problem.
  std::shared_ptr<const Primitive> (*create)(const Problem& problem, Kernels kernels);
};

}  // namespace stretto::onednn
