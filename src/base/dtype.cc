#include "base/dtype.h"

#include <array>

namespace stretto {
namespace {

struct Description {
  std::string_view name;
  std::string_view short_name;
  int64_t size;
};

constexpr std::array<Description, kDTypeCount> kDescriptions{{
    {"float32", "f32", 4},
    {"float64", "f64", 8},
    {"float16", "f16", 2},
    {"bfloat16", "bf16", 2},
    {"int8", "i8", 1},
    {"int16", "i16", 2},
    {"int32", "i32", 4},
    {"int64", "i64", 8},
    {"uint8", "u8", 1},
    {"uint16", "u16", 2},
    {"uint32", "u32", 4},
    {"uint64", "u64", 8},
    {"bool", "bool", 1},
}};

const Description& describe(DType dtype) { return kDescriptions.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view name(DType dtype) { return describe(dtype).name; }
std::string_view short_name(DType dtype) { return describe(dtype).short_name; }
int64_t size_of(DType dtype) { return describe(dtype).size; }

}  // namespace stretto
