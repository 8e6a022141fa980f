// cuDNN's backend API, in which everything is a descriptor that is given attributes and then finalized.
#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/cuda/context.h"
#include "base/ints.h"

namespace stretto::gpu::cuda::cudnn {

struct CudnnApi final : Api {
  explicit CudnnApi(const LibraryName& name);
  Error failure(int status, std::string_view function) const override;

  STRETTO_ENTRY(version, cudnnGetVersion);
  STRETTO_ENTRY(error_string, cudnnGetErrorString);
  STRETTO_ENTRY(last_error, cudnnGetLastErrorString);
  STRETTO_ENTRY(create, cudnnCreate);
  STRETTO_ENTRY(destroy, cudnnDestroy);
  STRETTO_ENTRY(set_stream, cudnnSetStream);
  STRETTO_ENTRY(create_descriptor, cudnnBackendCreateDescriptor);
  STRETTO_ENTRY(destroy_descriptor, cudnnBackendDestroyDescriptor);
  STRETTO_ENTRY(set_attribute, cudnnBackendSetAttribute);
  STRETTO_ENTRY(get_attribute, cudnnBackendGetAttribute);
  STRETTO_ENTRY(finalize, cudnnBackendFinalize);
  STRETTO_ENTRY(execute, cudnnBackendExecute);
};

/// Loads the library on first use.
const CudnnApi& api();

std::shared_ptr<cudnnContext> make_handle(const Context& context);

/// The tag by which the library knows a C++ type.
// clang-format off
constexpr cudnnBackendAttributeType_t tag_of(bool) { return CUDNN_TYPE_BOOLEAN; }
constexpr cudnnBackendAttributeType_t tag_of(int64_t) { return CUDNN_TYPE_INT64; }
constexpr cudnnBackendAttributeType_t tag_of(float) { return CUDNN_TYPE_FLOAT; }
constexpr cudnnBackendAttributeType_t tag_of(const void*) { return CUDNN_TYPE_VOID_PTR; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnReduceTensorOp_t) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
// clang-format on

/// Copies share one descriptor, which keeps alive those that it has been given or has come from.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const;

  template <typename T>
  Descriptor& set(Attribute name, const T& value) {
    return set(name, tag_of(value), 1, static_cast<const void*>(&value));
  }
  template <typename T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set(name, tag_of(T{}), std::ssize(values), static_cast<const void*>(values.data()));
  }
  Descriptor& set(Attribute name, const Descriptor& value) { return set(name, std::vector{value}); }
  Descriptor& set(Attribute name, const std::vector<Descriptor>& values);

  Descriptor& finalize();
  /// False where the library merely has no way to do what is described.
  bool finalize_if_supported();

  int64_t integer(Attribute name) const;
  std::vector<cudnnBackendNumericalNote_t> numerical_notes() const;
  /// How many descriptors an attribute may hold.
  int64_t count(Attribute name) const;
  /// Those among the first `most` that the library finds usable.
  std::vector<Descriptor> descriptors(Attribute name, cudnnBackendDescriptorType_t type, int64_t most) const;

 private:
  struct State;

  Descriptor& set(Attribute name, cudnnBackendAttributeType_t tag, int64_t count, const void* values);

  std::shared_ptr<State> state_;
};

}  // namespace stretto::gpu::cuda::cudnn
