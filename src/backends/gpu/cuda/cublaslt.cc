#include "backends/gpu/cuda/cublaslt.h"

#include <cublasLt.h>

#include <limits>
#include <numeric>
#include <optional>

#include "backends/gpu/cuda/stream.h"

namespace stretto::gpu::cuda {
namespace {

struct CublasLtApi final : Api {
  explicit CublasLtApi(const LibraryName& name) : Api(name) {
    const size_t number = version.unchecked();
    if (number / 10000 != CUBLAS_VER_MAJOR) throw unsuitable(fmt::format("has version {}", number / 10000));
  }

  Error failure(int status, std::string_view function) const override {
    const auto result = static_cast<cublasStatus_t>(status);
    return {
        result == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::kLimit : ErrorKind::kInternal,
        fmt::format("{} failed: {} ({})", function, status_string.unchecked(result), status_name.unchecked(result))};
  }

  STRETTO_ENTRY(version, cublasLtGetVersion);
  STRETTO_ENTRY(status_name, cublasLtGetStatusName);
  STRETTO_ENTRY(status_string, cublasLtGetStatusString);
  STRETTO_ENTRY(create, cublasLtCreate);
  STRETTO_ENTRY(destroy, cublasLtDestroy);
  // The header's inline Init functions call these. A descriptor then lies on the stack, and needs no release.
  STRETTO_ENTRY(init_layout, cublasLtMatrixLayoutInit_internal);
  STRETTO_ENTRY(init_operation, cublasLtMatmulDescInit_internal);
  STRETTO_ENTRY(init_preference, cublasLtMatmulPreferenceInit_internal);
  STRETTO_ENTRY(set_layout, cublasLtMatrixLayoutSetAttribute);
  STRETTO_ENTRY(set_operation, cublasLtMatmulDescSetAttribute);
  STRETTO_ENTRY(set_preference, cublasLtMatmulPreferenceSetAttribute);
  STRETTO_ENTRY(heuristic, cublasLtMatmulAlgoGetHeuristic);
  STRETTO_ENTRY(matmul, cublasLtMatmul);
};

const CublasLtApi& api() {
  static const CublasLtApi kApi(
      {.title = "cuBLASLt",
       .soname = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
       .pip_folder = "cublas",
       .advice =
           fmt::format("install the CUDA {0} toolkit, or the pip package cuda-toolkit[cublas]=={0}.*", kCudaMajor)});
  return kApi;
}

/// `T` is the type that the header gives for the attribute.
template <typename T>
void set(const auto& setter, auto& descriptor, auto attribute, std::type_identity_t<T> value) {
  setter(&descriptor, attribute, static_cast<const void*>(&value), sizeof value);
}

std::optional<cudaDataType> type_of(DType dtype) {
  switch (dtype) {
    case DType::kF32: return CUDA_R_32F;
    case DType::kF16: return CUDA_R_16F;
    case DType::kBF16: return CUDA_R_16BF;
    default: return std::nullopt;
  }
}

std::optional<cublasLtEpilogue_t> epilogue_of(const op::Unary& activation, bool bias) {
  if (activation.fn == op::UnaryFn::kIdentity) return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (activation == op::kRelu) return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  // The library's GELU is the approximation by tanh.
  if (activation.fn == op::UnaryFn::kGeluTanh) return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return std::nullopt;
}

bool is_expressible(const MatMulProblem& problem) {
  return type_of(problem.dtype) && epilogue_of(problem.activation, problem.bias) &&
         std::max({problem.batch, problem.m, problem.n, problem.k}) <= std::numeric_limits<int32_t>::max();
}

/// Epilogues need column-major matrices, and a row-major one read that way is its transpose. So the library computes
/// y' = b' a': our b is its A, our a is its B, and the bias runs along the rows of its result, as it requires.
struct Descriptors {
  Descriptors(const MatMulProblem& problem, const void* bias_address) {
    const auto describe = [&](cublasLtMatrixLayoutOpaque_t& layout, int64_t rows, int64_t columns, int64_t stride) {
      api().init_layout(&layout, sizeof layout, *type_of(problem.dtype), rows, columns, rows);
      if (problem.batch == 1) return;
      set<int32_t>(api().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(problem.batch));
      set<int64_t>(api().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    };
    const bool transposed = problem.transpose_b;
    describe(b, transposed ? problem.k : problem.n, transposed ? problem.n : problem.k, problem.b_stride);
    describe(a, problem.k, problem.m, problem.a_stride);
    describe(y, problem.n, problem.m, problem.m * problem.n);

    api().init_operation(&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto& setter = api().set_operation;
    set<int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<uint32_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, *epilogue_of(problem.activation, problem.bias));
    if (problem.bias) set<const void*>(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_address);
  }

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a{}, b{}, y{};
};

void describe_preference(cublasLtMatmulPreferenceOpaque_t& preference, const MatMulProblem& problem,
                         int64_t workspace_limit) {
  api().init_preference(&preference, sizeof preference);
  const auto& setter = api().set_preference;
  set<uint64_t>(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
  // The other ways to split a sum keep its parts in the output's type.
  set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  if (problem.dtype == DType::kF32) {
    // The environment can turn TF32 on behind the compute type's back.
    set<uint64_t>(setter, preference, CUBLASLT_MATMUL_PREF_IMPL_MASK, ~CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
  }

  const auto set_alignment = [&](cublasLtMatmulPreferenceAttributes_t attribute, int64_t stride) {
    const int64_t step = problem.batch > 1 ? stride * size_of(problem.dtype) : 0;
    set<uint32_t>(setter, preference, attribute, static_cast<uint32_t>(std::gcd(kDeviceAlignment, step)));
  };
  set_alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b_stride);
  set_alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a_stride);
  set_alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.m * problem.n);
  set_alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.m * problem.n);
}

std::vector<cublasLtMatmulHeuristicResult_t> choose(cublasLtHandle_t handle, const MatMulProblem& problem,
                                                    int64_t workspace_limit, int count) {
  // The heuristic reads nothing but the alignment from the bias's address.
  Descriptors descriptors(problem, reinterpret_cast<const void*>(kDeviceAlignment));
  auto& [operation, a, b, y] = descriptors;
  cublasLtMatmulPreferenceOpaque_t preference{};
  describe_preference(preference, problem, workspace_limit);

  std::vector<cublasLtMatmulHeuristicResult_t> results(static_cast<size_t>(count));
  int found = 0;
  const cublasStatus_t status =
      api().heuristic.unchecked(handle, &operation, &b, &a, &y, &y, &preference, count, results.data(), &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  api().heuristic.check(status);
  results.resize(static_cast<size_t>(found));
  std::erase_if(results, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
  return results;
}

void multiply(cublasLtHandle_t handle, const MatMulProblem& problem, const cublasLtMatmulHeuristicResult_t& choice,
              CudaStream& stream, const LibraryOperands& operands) {
  Descriptors descriptors(problem, operands.inputs[kBias]);
  auto& [operation, a, b, y] = descriptors;
  const float alpha = 1;
  const float beta = problem.residual ? 1 : 0;
  const void* addend = problem.residual ? operands.inputs[kResidual] : operands.output;
  api().matmul(handle, &operation, &alpha, operands.inputs[kWeights], &b, operands.inputs[kData], &a, &beta, addend, &y,
               operands.output, &y, &choice.algo, choice.workspaceSize > 0 ? operands.workspace : nullptr,
               choice.workspaceSize, stream.queue());
}

}  // namespace

void load_cublaslt_if_present() {
  try {
    api();
  } catch (const Error&) {  // The first matrix product reports it.
  }
}

std::vector<LibraryKernel> CublasLt::kernels(const MatMulProblem& problem, int64_t workspace_limit, int count) {
  if (!is_expressible(problem)) return {};
  if (!handle_) {
    cublasLtHandle_t handle = nullptr;
    api().create(&handle);
    handle_ = context_->own(handle, [](cublasLtHandle_t owned) { api().destroy.unchecked(owned); });
  }
  std::vector<LibraryKernel> found;
  for (const cublasLtMatmulHeuristicResult_t& choice : choose(handle_.get(), problem, workspace_limit, count)) {
    found.push_back({"cublaslt", static_cast<int64_t>(choice.workspaceSize),
                     [handle = handle_, problem, choice](Stream& stream, const LibraryOperands& operands) {
                       multiply(handle.get(), problem, choice, CudaStream::from(stream), operands);
                     }});
  }
  return found;
}

}  // namespace stretto::gpu::cuda
