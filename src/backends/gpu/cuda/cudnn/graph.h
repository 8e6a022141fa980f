// A problem as a graph of cuDNN's operations, which compute in float32.
#pragma once

#include <cudnn_graph.h>

#include <optional>
#include <variant>
#include <vector>

#include "backends/gpu/driver.h"

namespace stretto::gpu::cuda::cudnn {

class Descriptor;

/// Counts a graph's tensors from 1, and is the unique identifier by which the library knows it.
using TensorId = int64_t;

struct Layout {
  Ints sizes;
  Ints strides;
};

/// A dense row-major tensor, with axis i of the result being its axis order[i].
Layout permuted(const Ints& shape, const Ints& order);

/// What a variant pack is made of.
struct Addresses {
  std::vector<TensorId> tensors;
  std::vector<const void*> pointers;
};

class Graph {
 public:
  /// Graphs of one `family` share the kernels that the library compiles for any of them. It is empty where they are
  /// precompiled. The library does not check that such a kernel suits the new sizes, so the family must tell apart all
  /// that it specialises on.
  Graph(DType dtype, Ints family) : dtype_(dtype), family_(std::move(family)) {}

  DType dtype() const { return dtype_; }
  const Ints& family() const { return family_; }

  /// `position` is among the LibraryOperands.
  TensorId input(size_t position, Layout layout);
  /// Of the rank of `like`.
  TensorId scalar(float value, TensorId like);

  // The results of these are float32, and never reach memory.

  /// `b` broadcasts to `x`.
  TensorId pointwise(cudnnPointwiseMode_t mode, TensorId x, std::optional<TensorId> b = {});
  /// Along the last axis.
  TensorId reduce(cudnnReduceTensorOp_t fn, TensorId x);
  /// Of rank 4. Each head of `b` serves a group of those of `a`.
  TensorId matmul(TensorId a, TensorId b);
  /// Each list has an entry for each spatial axis.
  struct Convolution {
    Ints strides, dilations, pad_before, pad_after;
  };
  TensorId convolve(TensorId x, TensorId weights, Convolution convolution, Layout result);

  /// Rounds a result to the graph's type.
  void narrow(TensorId x);
  void set_output(TensorId x, Layout layout);

  /// Finalized, in order.
  std::vector<Descriptor> describe_operations() const;
  /// Those of scalars point into the graph.
  Addresses addresses(const LibraryOperands& operands) const;

 private:
  enum class Role { kVirtual, kInput, kScalar, kOutput };

  struct TensorInfo {
    Layout layout;
    DType dtype = DType::kF32;
    Role role = Role::kVirtual;
    size_t position = 0;                        ///< Of an input.
    alignas(kDeviceAlignment) float value = 0;  ///< Of a scalar, whose descriptor promises the same as the others.
  };

  struct MatMul {};
  struct Operation {
    std::variant<cudnnPointwiseMode_t, cudnnReduceTensorOp_t, MatMul, Convolution> kind;
    TensorId x;
    std::optional<TensorId> b;
    TensorId y;
  };

  TensorId add(TensorInfo tensor);
  TensorId add(decltype(Operation::kind) kind, TensorId x, std::optional<TensorId> b, Layout result);
  TensorInfo& at(TensorId id) { return tensors_[static_cast<size_t>(id - 1)]; }

  DType dtype_;
  Ints family_;
  std::vector<TensorInfo> tensors_;
  std::vector<Operation> operations_;
};

/// None for a problem that the library cannot solve exactly, or would solve slowly.
std::optional<Graph> graph_of(const ConvProblem& problem);
std::optional<Graph> graph_of(const AttentionProblem& problem);

}  // namespace stretto::gpu::cuda::cudnn
