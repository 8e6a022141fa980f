#include "backends/gpu/cuda/cudnn/graph.h"

#include "backends/gpu/cuda/cudnn/descriptor.h"
#include "base/overloaded.h"

namespace stretto::gpu::cuda::cudnn {
namespace {

Layout dense(Ints sizes) {
  Ints strides = dense_strides(sizes);
  return {std::move(sizes), std::move(strides)};
}

cudnnDataType_t type_of(DType dtype) {
  if (dtype == DType::kF32) return CUDNN_DATA_FLOAT;
  return dtype == DType::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

struct Ports {
  const Descriptor& x;
  const Descriptor* b;
  const Descriptor& y;
};

Descriptor describe_pointwise(cudnnPointwiseMode_t mode, const Ports& ports) {
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                                                  .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                                                                  .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                                                                  .finalize());
  if (ports.b != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *ports.b);
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, ports.x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, ports.y)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F)
      .finalize();
}

Descriptor describe_reduction(cudnnReduceTensorOp_t fn, const Ports& ports) {
  return Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                                    .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                                    .set(CUDNN_ATTR_REDUCTION_OPERATOR, fn)
                                                    .finalize())
      .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, ports.x)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, ports.y)
      .finalize();
}

Descriptor describe_matmul(const Ports& ports) {
  return Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
           Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR).set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize())
      .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, ports.x)
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, *ports.b)
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, ports.y)
      .finalize();
}

Descriptor describe_convolution(const Graph::Convolution& convolution, const Ports& ports) {
  // The number of groups follows from the channels of the input and the weights.
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(convolution.strides)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pad_before)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pad_after)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides)
      .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, ports.x)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, *ports.b)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, ports.y)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
      .finalize();
}

}  // namespace

Layout permuted(const Ints& shape, const Ints& order) {
  const Ints strides = dense_strides(shape);
  Layout layout;
  for (const int64_t axis : order) {
    layout.sizes.push_back(shape[axis]);
    layout.strides.push_back(strides[axis]);
  }
  return layout;
}

TensorId Graph::add(TensorInfo tensor) {
  tensors_.push_back(std::move(tensor));
  return std::ssize(tensors_);
}

TensorId Graph::add(decltype(Operation::kind) kind, TensorId x, std::optional<TensorId> b, Layout result) {
  operations_.push_back({std::move(kind), x, b, add({std::move(result)})});
  return operations_.back().y;
}

TensorId Graph::input(size_t position, Layout layout) {
  return add({.layout = std::move(layout), .dtype = dtype_, .role = Role::kInput, .position = position});
}

TensorId Graph::scalar(float value, TensorId like) {
  return add({.layout = dense(Ints(at(like).layout.sizes.size(), 1)), .role = Role::kScalar, .value = value});
}

TensorId Graph::pointwise(cudnnPointwiseMode_t mode, TensorId x, std::optional<TensorId> b) {
  return add(mode, x, b, at(x).layout);
}

TensorId Graph::reduce(cudnnReduceTensorOp_t fn, TensorId x) {
  Ints sizes = at(x).layout.sizes;
  sizes.back() = 1;
  return add(fn, x, {}, dense(sizes));
}

TensorId Graph::matmul(TensorId a, TensorId b) {
  Ints sizes = at(a).layout.sizes;
  sizes.back() = at(b).layout.sizes.back();
  return add(MatMul{}, a, b, dense(sizes));
}

TensorId Graph::convolve(TensorId x, TensorId weights, Convolution convolution, Layout result) {
  return add(std::move(convolution), x, weights, std::move(result));
}

void Graph::narrow(TensorId x) { at(x).dtype = dtype_; }

void Graph::set_output(TensorId x, Layout layout) { at(x) = {std::move(layout), dtype_, Role::kOutput}; }

std::vector<Descriptor> Graph::describe_operations() const {
  std::vector<Descriptor> tensors;
  for (const TensorInfo& tensor : tensors_) {
    tensors.push_back(Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                          .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type_of(tensor.dtype))
                          .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.layout.sizes)
                          .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.layout.strides)
                          .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, TensorId{std::ssize(tensors) + 1})
                          .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kDeviceAlignment)
                          .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, tensor.role == Role::kVirtual)
                          .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, tensor.role == Role::kScalar)
                          .finalize());
  }
  std::vector<Descriptor> operations;
  for (const auto& [kind, x, b, y] : operations_) {
    const Ports ports{tensors[x - 1], b ? &tensors[*b - 1] : nullptr, tensors[y - 1]};
    operations.push_back(
        std::visit(Overloaded{[&](cudnnPointwiseMode_t mode) { return describe_pointwise(mode, ports); },
                              [&](cudnnReduceTensorOp_t fn) { return describe_reduction(fn, ports); },
                              [&](MatMul) { return describe_matmul(ports); },
                              [&](const Convolution& window) { return describe_convolution(window, ports); }},
                   kind));
  }
  return operations;
}

Addresses Graph::addresses(const LibraryOperands& operands) const {
  Addresses addresses;
  TensorId id = 0;
  for (const TensorInfo& tensor : tensors_) {
    ++id;
    switch (tensor.role) {
      case Role::kVirtual: continue;
      case Role::kInput: addresses.pointers.push_back(operands.inputs[tensor.position]); break;
      case Role::kScalar: addresses.pointers.push_back(&tensor.value); break;
      case Role::kOutput: addresses.pointers.push_back(operands.output); break;
    }
    addresses.tensors.push_back(id);
  }
  return addresses;
}

}  // namespace stretto::gpu::cuda::cudnn
