// All that differs between CUDA and OpenCL. A module, opened at run time, implements it; the rest is shared.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/ops.h"
#include "runtime/device.h"

namespace stretto::gpu {

/// Which prelude a generated kernel gets.
enum class Dialect { kCuda, kOpenCl };

/// The entry point of every generated kernel. It takes its buffers, and then one struct of 32-bit words by value.
/// In CUDA a buffer is one pointer; in OpenCL it is a memory object and a 64-bit offset in bytes.
inline constexpr const char* kEntryPoint = "stretto_kernel";

struct Launch {
  int64_t groups;                   ///< Along one axis; from 1 to 2^31 - 1.
  int threads;                      ///< In each group; at most 256.
  std::span<void* const> buffers;   ///< Device addresses. Null is allowed for one that the kernel does not touch.
  std::span<const uint32_t> words;  ///< Never empty.
};

/// A compiled kernel. Safe to launch from many threads.
class Function {
 public:
  virtual ~Function() = default;
  virtual void launch(Stream& stream, const Launch& launch) const = 0;
};

// ---- What a vendor's library may do in place of a generated kernel. ----
// Every operand is dense, row-major, of `dtype` and not empty. Sums are in float32, and never in TF32.

/// (a [m, k], b [k, n] or [n, k], bias? [n], residual? [m, n]) -> activation(a b + bias + residual), `batch` times.
struct MatMulProblem {
  DType dtype;
  int64_t batch, m, n, k;
  int64_t a_stride, b_stride;  ///< In elements, from one matrix to the next; 0 where all products share one.
  bool transpose_b;
  bool bias, residual;
  op::Unary activation;
};

/// (x [N, spatial..., C], weights [O, kernel..., C / groups], bias? [O], residual? like y) -> y [N, spatial..., O].
struct ConvProblem {
  DType dtype;
  Ints x, weights, y;
  Ints strides, dilations, pad_before, pad_after;
  int64_t groups;
  bool bias, residual;
  op::Unary activation;
};

/// (q, k, v, mask?) -> y, laid out and computed as op::Attention says.
struct AttentionProblem {
  DType dtype;
  int64_t batch, queries, keys, heads, kv_heads, depth, value_depth;
  Ints mask;  ///< Its four sizes, each 1 or that of the scores; empty without a mask.
  op::Attention attributes;
};

using Problem = std::variant<MatMulProblem, ConvProblem, AttentionProblem>;

struct LibraryOperands {
  std::array<const void*, 4> inputs;  ///< Null where absent.
  void* output;                       ///< Overlaps no input.
  void* workspace;                    ///< Aligned to 256.
};

/// One of a library's ways to solve one problem. Safe to launch from many threads, and while a stream records.
struct LibraryKernel {
  std::string_view name;  ///< A literal, for profiles and warnings: "cublaslt".
  int64_t workspace_bytes = 0;
  std::function<void(Stream&, const LibraryOperands&)> launch;
};

class Driver : public Device {
 public:
  virtual Dialect dialect() const = 0;
  /// Names the compiler, its version, its options and its target: whatever a binary depends on besides its source.
  virtual std::string compiler() const = 0;
  /// The error for source that does not compile holds the compiler's log.
  virtual std::string compile(const std::string& source) = 0;
  /// Loads what `compile` has made, perhaps in another process.
  virtual std::shared_ptr<Function> load(const std::string& binary) = 0;

  /// At most `count` kernels, the likely fastest first, that solve all of the problem with the same bits on each run.
  /// None if the libraries have none; the problem may then be asked again with less of its epilogue.
  /// Throws where a library is missing or fails.
  virtual std::vector<LibraryKernel> library_kernels(const Problem& problem, int64_t workspace_limit, int count) = 0;
};

struct DeviceInfo {
  std::string description;
  bool is_gpu;
};

/// What a module's one exported function, `stretto_gpu_module`, returns a pointer to.
struct Module {
  /// The module's STRETTO_VERSION. It stays the first member, and nothing else is used unless it matches the core's.
  const char* version;
  /// Never empty: it throws an error that names the cause, such as a driver that is missing or too old.
  std::vector<DeviceInfo> (*devices)();
  std::shared_ptr<Driver> (*open)(int index);
};

}  // namespace stretto::gpu
