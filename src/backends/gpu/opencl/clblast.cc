#include "backends/gpu/opencl/clblast.h"

#include <clblast_c.h>

#include "base/dynamic_library.h"
#include "base/error.h"

namespace stretto::opencl {
namespace {

// Below this, the product takes less time than CLBlast does to prepare its launches.
constexpr double kLeastMultiplications = 1 << 20;

// Of a sub-buffer. Each device names its own, and none a larger one.
constexpr int64_t kPartAlignment = 4096;

struct Functions {
  decltype(&CLBlastSGemmTempBufferSize) workspace_size;
  decltype(&CLBlastSgemmWithTempBuffer) multiply;
};

Functions open_library() {
  try {
    const DynamicLibrary library("libclblast.so.1");
    const Functions functions{library.find<decltype(CLBlastSGemmTempBufferSize)>("CLBlastSGemmTempBufferSize"),
                              library.find<decltype(CLBlastSgemmWithTempBuffer)>("CLBlastSgemmWithTempBuffer")};
    if (functions.workspace_size == nullptr || functions.multiply == nullptr) throw unsupported("it is older than 1.4");
    return functions;
  } catch (const Error& error) {
    throw error.within("CLBlast cannot be used");
  }
}

/// CLBlast takes a whole buffer as its workspace, never an offset into one.
BufferHandle part_of(const Memory::Place& place, size_t bytes) {
  if (bytes == 0) return nullptr;
  const cl_buffer_region region{static_cast<size_t>(round_up(place.offset, kPartAlignment)), bytes};
  return create<BufferHandle>("clCreateSubBuffer", clCreateSubBuffer, place.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                              &region);
}

}  // namespace

std::vector<gpu::LibraryKernel> clblast_kernels(const gpu::MatMulProblem& problem, int64_t workspace_limit,
                                                const Queue& queue) {
  const bool plain = !problem.bias && !problem.residual && problem.activation.fn == op::UnaryFn::kIdentity;
  const bool large =
      static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k) >= kLeastMultiplications;
  if (problem.dtype != DType::kF32 || problem.batch != 1 || !plain || !large) return {};

  static const Functions kLibrary = open_library();
  const auto m = static_cast<size_t>(problem.m);
  const auto n = static_cast<size_t>(problem.n);
  const auto k = static_cast<size_t>(problem.k);
  const CLBlastTranspose transpose = problem.transpose_b ? CLBlastTransposeYes : CLBlastTransposeNo;
  const size_t b_row = problem.transpose_b ? k : n;
  // An operand that does not start its buffer is copied into the workspace, and any may turn out not to.
  size_t bytes = 0;
  cl_command_queue asking = queue.handle();
  check(kLibrary.workspace_size(CLBlastLayoutRowMajor, CLBlastTransposeNo, transpose, m, n, k, 1, k, 1, b_row, 1, n,
                                &asking, &bytes),
        "CLBlastSGemmTempBufferSize");
  const int64_t asked = bytes > 0 ? static_cast<int64_t>(bytes) + kPartAlignment : 0;
  if (asked > workspace_limit) return {};

  const auto launch = [=](Stream& stream, const gpu::LibraryOperands& operands) {
    const auto& on = static_cast<const Queue&>(stream);
    const Memory::Place a = on.memory().find(operands.inputs[kData]);
    const Memory::Place b = on.memory().find(operands.inputs[kWeights]);
    const Memory::Place y = on.memory().find(operands.output);
    const BufferHandle workspace = part_of(on.memory().find(operands.workspace), bytes);
    cl_command_queue handle = on.handle();
    check(kLibrary.multiply(CLBlastLayoutRowMajor, CLBlastTransposeNo, transpose, m, n, k, 1, a.buffer,
                            a.offset / sizeof(float), k, b.buffer, b.offset / sizeof(float), b_row, 0, y.buffer,
                            y.offset / sizeof(float), n, &handle, nullptr, workspace.get()),
          "CLBlastSgemmWithTempBuffer");
  };
  return {{"clblast", asked, launch}};
}

}  // namespace stretto::opencl
