// Each of cuDNN's operations as its documents define it, on tensors of any strides.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/ints.h"
#include "cuda/stand_in/cudnn_description.h"
#include "cuda/stand_in/elements.h"

namespace stand_in {
namespace {

using stretto::DType;
using stretto::Ints;

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  Ints index(sizes.size());
  for (int64_t count = stretto::product(sizes); count > 0; --count) {
    visit(index);
    for (size_t axis = sizes.size(); axis-- > 0 && ++index[axis] == sizes[axis];) index[axis] = 0;
  }
}

Ints sizes_of(const Description& tensor) { return tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS); }
int64_t id_of(const Description& tensor) { return tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

DType dtype_of(const Description& tensor) {
  const auto type = tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16, "the type is unknown");
  return type == CUDNN_DATA_FLOAT ? DType::kF32 : type == CUDNN_DATA_HALF ? DType::kF16 : DType::kBF16;
}

void require_float32(const Description& descriptor, cudnnBackendAttributeName_t name) {
  require(descriptor.value<cudnnDataType_t>(name) == CUDNN_DATA_FLOAT, "the arithmetic is not in float32");
}

struct Array {
  explicit Array(Ints shape, double value = 0) : sizes(std::move(shape)), values(stretto::product(sizes), value) {}

  /// An axis of size 1 broadcasts.
  double& operator[](const Ints& index) {
    require(index.size() == sizes.size(), "the ranks differ");
    int64_t offset = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      require(sizes[axis] == 1 || index[axis] < sizes[axis], "the sizes do not match");
      offset = (offset * sizes[axis]) + (sizes[axis] == 1 ? 0 : index[axis]);
    }
    return values[offset];
  }

  Ints sizes;
  std::vector<double> values;
};

double apply(cudnnPointwiseMode_t mode, double x, double b) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_MAX: return std::max(x, b);
    case CUDNN_POINTWISE_MIN: return std::min(x, b);
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_RELU_FWD: return std::max(x, 0.0);
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_SWISH_FWD: return x / (1 + std::exp(-x));
    case CUDNN_POINTWISE_GELU_FWD: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD:
      return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * x * (1 + (0.044715 * x * x))));
    default: throw Violation{"the stand-in lacks the pointwise mode"};
  }
}

class Evaluation {
 public:
  Evaluation(const Description& graph, std::map<int64_t, const void*> addresses)
      : operations_(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)), addresses_(std::move(addresses)) {
    for (const auto& operation : operations_) {
      for (const auto& [name, parts] : operation->parts) {
        const Description& part = *parts.at(0);
        if (!part.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) continue;
        require(dtype_of(part) == DType::kF32, "a scalar is not float32");
        arrays_.emplace(id_of(part), Array(sizes_of(part), *static_cast<const float*>(address_of(part))));
      }
    }
  }

  void run() {
    for (const auto& operation : operations_) {
      switch (operation->type) {
        case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: pointwise(*operation); break;
        case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: reduce(*operation); break;
        case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: matmul(*operation); break;
        case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: convolve(*operation); break;
        default: throw Violation{"the stand-in lacks the operation"};
      }
    }
  }

 private:
  const void* address_of(const Description& tensor) const {
    require(addresses_.contains(id_of(tensor)), "the variant pack lacks a tensor");
    return addresses_.at(id_of(tensor));
  }

  void for_each_element(const Description& tensor,
                        const std::function<void(const Ints&, const Elements&, int64_t)>& visit) const {
    const Elements elements{address_of(tensor), dtype_of(tensor)};
    device_bytes(elements.address, 1, tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    const Ints strides = tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    for_each_index(sizes_of(tensor), [&](const Ints& index) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides.at(axis);
      visit(index, elements, offset);
    });
  }

  Array read(const Description& tensor) const {
    if (const auto found = arrays_.find(id_of(tensor)); found != arrays_.end()) return found->second;
    require(!tensor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL), "nothing computes a virtual tensor");
    Array array(sizes_of(tensor));
    for_each_element(tensor, [&](const Ints& index, const Elements& from, int64_t i) { array[index] = from.get(i); });
    return array;
  }

  void write(const Description& tensor, const std::function<double(const Ints&)>& element) {
    Array array(sizes_of(tensor));
    for_each_index(array.sizes, [&](const Ints& index) { array[index] = element(index); });
    if (tensor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
      require(arrays_.emplace(id_of(tensor), array).second, "two tensors share an identifier");
    } else {
      for_each_element(tensor, [&](const Ints& index, const Elements& to, int64_t i) { to.set(i, array[index]); });
    }
  }

  void pointwise(const Description& operation) {
    const Description& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    require_float32(function, CUDNN_ATTR_POINTWISE_MATH_PREC);
    const auto mode = function.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const auto x_scale = operation.value<float>(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1);
    const auto b_scale = operation.value<float>(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2);
    Array x = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const bool is_binary = mode < CUDNN_POINTWISE_ABS;
    Array b = is_binary ? read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)) : x;
    write(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
          [&](const Ints& index) { return apply(mode, x_scale * x[index], b_scale * b[index]); });
  }

  void reduce(const Description& operation) {
    const Description& function = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
    require_float32(function, CUDNN_ATTR_REDUCTION_COMP_TYPE);
    const auto fn = function.value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
    require(fn == CUDNN_REDUCE_TENSOR_ADD || fn == CUDNN_REDUCE_TENSOR_MAX, "the stand-in lacks the reduction");
    const Description& result = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    Array x = read(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    Array y(sizes_of(result), fn == CUDNN_REDUCE_TENSOR_ADD ? 0 : -HUGE_VAL);
    for_each_index(x.sizes, [&](const Ints& index) {
      y[index] = fn == CUDNN_REDUCE_TENSOR_ADD ? y[index] + x[index] : std::max(y[index], x[index]);
    });
    write(result, [&](const Ints& index) { return y[index]; });
  }

  /// As in attention: neighbouring heads of A share one of B.
  void matmul(const Description& operation) {
    require_float32(operation.part(CUDNN_ATTR_OPERATION_MATMUL_DESC), CUDNN_ATTR_MATMUL_COMP_TYPE);
    const Description& a_tensor = operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    const Description& b_tensor = operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    require(dtype_of(a_tensor) == dtype_of(b_tensor), "the factors' types differ");
    Array a = read(a_tensor);
    Array b = read(b_tensor);
    require(a.sizes.size() == 4 && b.sizes.size() == 4 && a.sizes[3] == b.sizes[2], "the sizes do not match");
    const int64_t group = a.sizes[1] / b.sizes[1];
    write(operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](const Ints& i) {
      double sum = 0;
      for (int64_t k = 0; k < a.sizes[3]; ++k) sum += a[{i[0], i[1], i[2], k}] * b[{i[0], i[1] / group, k, i[3]}];
      return sum;
    });
  }

  /// x [N, C, spatial...] and w [K, C / groups, kernel...], whatever their strides.
  void convolve(const Description& operation) {
    const Description& window = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
    require_float32(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
    require(window.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                operation.value<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0,
            "the stand-in neither flips kernels nor reads outputs");
    const Ints strides = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    const Ints dilations = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    const Ints before = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const Ints after = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
    const size_t axes = window.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    require(axes == 2 || axes == 3, "a convolution has two or three spatial axes");

    const Description& result = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
    Array x = read(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
    Array w = read(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
    Ints expected{x.sizes[0], w.sizes[0]};
    for (size_t i = 0; i < axes; ++i) {
      const int64_t reach = ((w.sizes.at(i + 2) - 1) * dilations.at(i)) + 1;
      expected.push_back(((x.sizes.at(i + 2) + before.at(i) + after.at(i) - reach) / strides.at(i)) + 1);
    }
    require(sizes_of(result) == expected, "the output's sizes do not follow from the window");

    const auto alpha = operation.value<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
    const int64_t outputs_in_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
    Ints filter = w.sizes;
    filter[0] = 1;
    write(result, [&](const Ints& y) {
      double sum = 0;
      for_each_index(filter, [&](Ints tap) {
        tap[0] = y[1];
        Ints pixel{y[0], (y[1] / outputs_in_group * w.sizes[1]) + tap[1]};
        for (size_t i = 0; i < axes; ++i) {
          pixel.push_back((y[i + 2] * strides[i]) + (tap[i + 2] * dilations[i]) - before[i]);
          if (pixel.back() < 0 || pixel.back() >= x.sizes[i + 2]) return;
        }
        sum += x[pixel] * w[tap];
      });
      return alpha * sum;
    });
  }

  std::vector<std::shared_ptr<const Description>> operations_;
  std::map<int64_t, const void*> addresses_;
  std::map<int64_t, Array> arrays_;  ///< Of the tensors that are not in memory.
};

}  // namespace

std::function<void()> bind_graph(const Description& operation_graph, const std::map<int64_t, const void*>& addresses) {
  return [bound = Evaluation(operation_graph, addresses)] { Evaluation(bound).run(); };
}

bool is_float32(const Description& operation_graph) {
  const Description& first = operation_graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const bool is_matmul = first.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
  return dtype_of(first.part(is_matmul ? CUDNN_ATTR_OPERATION_MATMUL_ADESC
                                       : CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)) == DType::kF32;
}

}  // namespace stand_in
