// A stand-in for cuBLASLt that multiplies on the host. Descriptors need no device, so they are the real library's.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "cuda/stand_in/elements.h"

using namespace stand_in;
using stretto::DType;

namespace {

constexpr size_t kWorkspaceAlignment = 256;

struct Handle : Object {};

/// What the heuristic offers, in order, as far as the preference allows.
struct Algorithm {
  uint32_t alignment;
  size_t workspace_bytes;
  uint32_t reduction;
  bool rounds_float32;  ///< To TF32.
};

constexpr std::array<Algorithm, 7> kAlgorithms{{
    {256, 0, CUBLASLT_REDUCTION_SCHEME_NONE, false},
    {16, 0, CUBLASLT_REDUCTION_SCHEME_NONE, true},
    {16, 64, CUBLASLT_REDUCTION_SCHEME_INPLACE, false},
    {16, 4096, CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, false},
    {16, 4096, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, false},
    {16, 0, CUBLASLT_REDUCTION_SCHEME_NONE, false},
    {2, 0, CUBLASLT_REDUCTION_SCHEME_NONE, false},
}};

template <typename T>
T read(auto getter, auto descriptor, auto attribute) {
  T value{};
  size_t size = 0;
  require(getter(descriptor, attribute, static_cast<void*>(&value), sizeof value, &size) == CUBLAS_STATUS_SUCCESS,
          "an attribute cannot be read");
  return value;
}

template <typename T>
T attribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return read<T>(STRETTO_REAL(cublasLtMatrixLayoutGetAttribute), layout, name);
}

template <typename T>
T attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
  return read<T>(STRETTO_REAL(cublasLtMatmulDescGetAttribute), operation, name);
}

template <typename T>
T attribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name) {
  return read<T>(STRETTO_REAL(cublasLtMatmulPreferenceGetAttribute), preference, name);
}

DType dtype_of(uint32_t type) {
  require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF, "the type is not a real float");
  return type == CUDA_R_32F ? DType::kF32 : type == CUDA_R_16F ? DType::kF16 : DType::kBF16;
}

/// op(X) of the documents: a batch of column-major matrices, perhaps transposed.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, const void* address, int32_t transpose = CUBLAS_OP_N)
      : elements{address, dtype_of(attribute<uint32_t>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE))},
        rows(attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        batch(attribute<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
        column_stride(attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)),
        batch_stride(attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {
    require(attribute<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
            "epilogues need column-major matrices");
    require(column_stride >= rows, "columns overlap");
    if (transpose == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }

  int64_t index(int64_t item, int64_t row, int64_t column) const {
    return (item * batch_stride) + (row * row_stride) + (column * column_stride);
  }
  double get(int64_t item, int64_t row, int64_t column) const { return elements.get(index(item, row, column)); }

  void require_aligned(size_t alignment) const {
    for (int64_t item = 0; item < batch; ++item) {
      device_bytes(static_cast<const std::byte*>(elements.address) + (item * batch_stride * size_of(elements.dtype)), 1,
                   alignment);
    }
  }

  Elements elements;
  int64_t rows, columns, batch;
  int64_t row_stride = 1, column_stride, batch_stride;
};

double activate(uint32_t epilogue, double x) {
  switch (epilogue & ~CUBLASLT_EPILOGUE_BIAS) {
    case CUBLASLT_EPILOGUE_RELU: return std::max(x, 0.0);
    case CUBLASLT_EPILOGUE_GELU:
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
    default:
      require(epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS, "the epilogue is unknown");
      return x;
  }
}

/// D = epilogue(alpha op(A) op(B) + beta C + bias), with a bias for each row of D.
struct Product {
  Matrix a, b, c, d;
  float alpha, beta;
  uint32_t epilogue;
  Elements bias;

  void check(const Algorithm& algorithm) const {
    require(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows, "the sizes do not match");
    require(c.rows == d.rows && c.columns == d.columns, "C differs from D");
    for (const Matrix* matrix : {&a, &b, &c, &d}) {
      require(matrix->batch == d.batch && matrix->elements.dtype == d.elements.dtype, "batches or types differ");
      matrix->require_aligned(algorithm.alignment);
    }
    if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) device_bytes(bias.address, 1, algorithm.alignment);
    require(!algorithm.rounds_float32 || d.elements.dtype != DType::kF32, "float32 is rounded to TF32");
    require((algorithm.reduction & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0, "sums are kept in the output's type");
  }

  void run() const {
    for (int64_t item = 0; item < d.batch; ++item) {
      for (int64_t row = 0; row < d.rows; ++row) {
        for (int64_t column = 0; column < d.columns; ++column) {
          d.elements.set(d.index(item, row, column), element(item, row, column));
        }
      }
    }
  }

  double element(int64_t item, int64_t row, int64_t column) const {
    double sum = 0;
    for (int64_t k = 0; k < a.columns; ++k) sum += alpha * a.get(item, row, k) * b.get(item, k, column);
    if (beta != 0) sum += beta * c.get(item, row, column);
    if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) sum += bias.get(row);
    return activate(epilogue, sum);
  }
};

bool is_allowed(const Algorithm& algorithm, cublasLtMatmulDesc_t operation, DType dtype,
                cublasLtMatmulPreference_t preference) {
  for (const auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    if (attribute<uint32_t>(preference, name) < algorithm.alignment) return false;
  }
  const bool allows_tf32 =
      (attribute<uint64_t>(preference, CUBLASLT_MATMUL_PREF_IMPL_MASK) & CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32) != 0;
  return attribute<uintptr_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER) % algorithm.alignment == 0 &&
         algorithm.workspace_bytes <= attribute<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) &&
         (algorithm.reduction & ~attribute<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)) == 0 &&
         (!algorithm.rounds_float32 || (dtype == DType::kF32 && allows_tf32));
}

cublasStatus_t blas_call(const char* name, const std::function<int()>& body) {
  return static_cast<cublasStatus_t>(call(name, CUBLAS_STATUS_EXECUTION_FAILED, body));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#define STRETTO_FORWARD(function, parameters, arguments)                          \
  cublasStatus_t function parameters {                                            \
    return blas_call(__func__, [&] { return STRETTO_REAL(function) arguments; }); \
  }

// clang-format off
STRETTO_FORWARD(cublasLtMatrixLayoutInit_internal,
                (cublasLtMatrixLayout_t d, size_t size, cudaDataType type, uint64_t rows, uint64_t columns, int64_t ld),
                (d, size, type, rows, columns, ld))
STRETTO_FORWARD(cublasLtMatmulDescInit_internal,
                (cublasLtMatmulDesc_t d, size_t size, cublasComputeType_t compute, cudaDataType_t scale),
                (d, size, compute, scale))
STRETTO_FORWARD(cublasLtMatmulPreferenceInit_internal, (cublasLtMatmulPreference_t d, size_t size), (d, size))
STRETTO_FORWARD(cublasLtMatrixLayoutSetAttribute,
                (cublasLtMatrixLayout_t d, cublasLtMatrixLayoutAttribute_t name, const void* value, size_t size),
                (d, name, value, size))
STRETTO_FORWARD(cublasLtMatmulDescSetAttribute,
                (cublasLtMatmulDesc_t d, cublasLtMatmulDescAttributes_t name, const void* value, size_t size),
                (d, name, value, size))
STRETTO_FORWARD(cublasLtMatmulPreferenceSetAttribute,
                (cublasLtMatmulPreference_t d, cublasLtMatmulPreferenceAttributes_t name, const void* value, size_t size),
                (d, name, value, size))
// clang-format on

size_t cublasLtGetVersion() { return STRETTO_REAL(cublasLtGetVersion)(); }
const char* cublasLtGetStatusName(cublasStatus_t status) { return STRETTO_REAL(cublasLtGetStatusName)(status); }
const char* cublasLtGetStatusString(cublasStatus_t status) { return STRETTO_REAL(cublasLtGetStatusString)(status); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  // The real cuDNN then passes over its engines that would call this library, as they cannot plan without a device.
  if (settings().real_cudnn) return CUBLAS_STATUS_NOT_INITIALIZED;
  return blas_call(__func__, [&] {
    current_context();
    require_no_capture();
    *handle = static_cast<cublasLtHandle_t>(add_object("a cuBLASLt handle", std::make_shared<Handle>()));
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return static_cast<cublasStatus_t>(release(__func__, CUBLAS_STATUS_INTERNAL_ERROR, [&] { remove_object(handle); }));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  return blas_call(__func__, [&] {
    object_here<Handle>(handle);
    require(most > 0, "no algorithm is asked for");
    *count = 0;
    for (size_t i = 0; i < kAlgorithms.size() && *count < most; ++i) {
      if (!is_allowed(kAlgorithms[i], operation, Matrix(d, nullptr).elements.dtype, preference)) continue;
      results[(*count)++] = {.algo = {{i}}, .workspaceSize = kAlgorithms[i].workspace_bytes};
    }
    return *count > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* choice, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return blas_call(__func__, [&] {
    object_here<Handle>(handle);
    require(attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F &&
                attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F,
            "sums are not in float32");
    const Matrix result(d_layout, d);
    const Product product{
        Matrix(a_layout, a, attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA)),
        Matrix(b_layout, b, attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB)),
        Matrix(c_layout, c),
        result,
        *static_cast<const float*>(alpha),
        *static_cast<const float*>(beta),
        attribute<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE),
        {attribute<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER), result.elements.dtype}};
    const Algorithm& algorithm = kAlgorithms.at(choice->data[0]);
    product.check(algorithm);
    require(workspace_bytes >= algorithm.workspace_bytes, "the workspace is too small");
    const auto run = [=] {
      if (workspace_bytes > 0) {
        std::memset(device_bytes(workspace, workspace_bytes, kWorkspaceAlignment), 0xff, workspace_bytes);
      }
      product.run();
    };
    return enqueue(stream, {"cublaslt", run}) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
