#include "backends/gpu/source.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace stretto::gpu {
namespace {

// NVRTC finds no headers by itself, so halves are converted in PTX.
constexpr std::string_view kCudaPrelude = R"(
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define ALIGNED(bytes) __align__(bytes)
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define BARRIER() __syncthreads()
#define mul_hi __umulhi
#define as_float __uint_as_float
#define as_uint __float_as_uint
FUNCTION float from_f16(ushort x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION ushort to_f16(float x) { ushort y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)";

// Halves are only stored, which needs no extension. Functions must be inlined: PoCL 3.1 lets all groups share a local
// array whose address has been propagated into one.
constexpr std::string_view kOpenClPrelude = R"(
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
FUNCTION float from_f16(ushort x) { return vload_half(0, (const half*)&x); }
FUNCTION ushort to_f16(float x) { ushort y; vstore_half_rte(x, 0, (half*)&y); return y; }
)";

constexpr std::string_view kSharedPrelude = R"(
#define UNROLL _Pragma("unroll")
#define ITEM (GROUP * GROUP_SIZE + THREAD)
#define INFINITE as_float(0x7f800000u)
FUNCTION float from_bf16(ushort x) { return as_float((uint)x << 16); }
FUNCTION ushort to_bf16(float x) {
  const uint bits = as_uint(x);
  return (ushort)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

typedef struct { int size; uint multiplier, shift; } Divisor;
FUNCTION int quotient(int n, Divisor d) { return (int)((mul_hi((uint)n, d.multiplier) + (uint)n) >> d.shift); }
/* Divides *n, and returns the remainder. */
FUNCTION int split(int* n, Divisor d) {
  const int whole = *n;
  *n = quotient(whole, d);
  return whole - *n * d.size;
}
)";

std::string_view storage_type(DType dtype) {
  switch (dtype) {
    case DType::kF32: return "float";
    case DType::kI8: return "signed char";
    case DType::kI16: return "short";
    case DType::kI32: return "int";
    case DType::kI64: return "long";
    case DType::kU8:
    case DType::kBool: return "uchar";
    case DType::kF16:
    case DType::kBF16:
    case DType::kU16: return "ushort";
    case DType::kU32: return "uint";
    case DType::kU64: return "ulong";
    case DType::kF64: break;
  }
  throw internal_error("a device does not compute in {}", name(dtype));
}

}  // namespace

std::string Source::text(Dialect dialect) const {
  std::string parameters;
  std::string pointers;
  for (size_t start = 0; start < buffers.size();) {
    const size_t end = std::min(buffers.find(", ", start), buffers.size());
    const size_t name_start = buffers.rfind(' ', end - 1) + 1;
    const std::string type = buffers.substr(start, name_start - 1 - start);
    const std::string name = buffers.substr(name_start, end - name_start);
    if (dialect == Dialect::kCuda) {
      parameters += fmt::format("{} __restrict__ {}, ", type, name);
    } else {
      parameters += fmt::format("GLOBAL char* {0}_base, long {0}_offset, ", name);
      pointers += fmt::format("  GLOBAL {0} {1} = (GLOBAL {0})({1}_base + {1}_offset);\n", type, name);
    }
    start = end + 2;
  }
  return fmt::format("{}{}{}{}\ntypedef struct {{ {} }} Arguments;\nKERNEL void {}({}const Arguments a) {{\n{}{}}}\n",
                     define("GROUP_SIZE", threads), dialect == Dialect::kCuda ? kCudaPrelude : kOpenClPrelude,
                     kSharedPrelude, definitions, arguments, kEntryPoint, parameters, pointers, body);
}

std::string define(std::string_view name, int64_t value) { return fmt::format("#define {} {}\n", name, value); }

std::string_view wide_type(DType dtype) { return is_float(dtype) ? "float" : is_unsigned(dtype) ? "ulong" : "long"; }

std::string define_element(DType dtype, int64_t lanes, std::string_view suffix) {
  const std::string half(short_name(dtype));
  return fmt::format(R"({0}typedef {2} T{1};
typedef {3} Wide{1};
typedef struct ALIGNED({4}) {{ T{1} lane[{5}]; }} Pack{1};
FUNCTION Wide{1} widen{1}(T{1} x) {{ return {6}; }}
FUNCTION T{1} narrow{1}(Wide{1} x) {{ return {7}; }}
)",
                     suffix.empty() ? define("LANES", lanes) : "", suffix, storage_type(dtype), wide_type(dtype),
                     lanes * size_of(dtype), lanes, is_half(dtype) ? "from_" + half + "(x)" : "x",
                     is_half(dtype)          ? "to_" + half + "(x)"
                     : dtype == DType::kBool ? "x != 0"
                                             : fmt::format("(T{})x", suffix));
}

std::string define_bytes(int64_t bytes) {
  return fmt::format("typedef {} T;\n", bytes == 1   ? "uchar"
                                        : bytes == 2 ? "ushort"
                                        : bytes == 4 ? "uint"
                                        : bytes == 8 ? "ulong"
                                                     : "uint4");
}

int64_t walk_depth(int64_t rank) { return std::max<int64_t>(rank, 5); }

std::string define_walk(int64_t rank) {
  return define("DEPTH", walk_depth(rank)) + R"(
/* The innermost axis comes first. The outermost needs no size. */
typedef struct { int start, depth, outer_stride; Divisor size[DEPTH - 1]; int stride[DEPTH - 1]; } Walk;
FUNCTION int offset_in(const Walk walk, int index) {
  int offset = walk.start;
  UNROLL for (int axis = 0; axis < DEPTH - 1; ++axis) {
    if (axis < walk.depth) offset += split(&index, walk.size[axis]) * walk.stride[axis];
  }
  return offset + index * walk.outer_stride;
}
)";
}

int64_t lanes_for(DType dtype, std::span<const Dim> sizes) {
  int64_t lanes = kDeviceAlignment / size_of(dtype);
  for (const Dim& size : sizes) lanes = size.is_constant() ? std::gcd(lanes, size.value()) : 1;
  // A width in between would gain little, and be one more kernel to compile.
  return lanes * size_of(dtype) == kDeviceAlignment ? lanes : 1;
}

}  // namespace stretto::gpu
