#include "backends/cpu/int8/grids.h"

namespace stretto::cpu {

std::optional<Grid> grid_of(DType dtype, const Value* scale, const Value* zero_point) {
  const auto scales = along_axis(scale, 1, Ints{1}, 0);
  const auto zeros = along_axis(zero_point, 0, Ints{1}, 0);
  if (!scales || !zeros) return std::nullopt;
  Grid grid{dtype, scales->front()};
  grid.zero = static_cast<int32_t>(zeros->front()) + grid.flip();
  return grid;
}

std::optional<Grid> grid_of(const Coded& x) {
  return grid_of(x.values != nullptr ? x.values->dtype() : DType::kF32, x.scale, x.zero_point);
}

std::optional<std::vector<float>> along_axis(const Value* parameter, float if_absent, IntSpan whole, int64_t axis) {
  if (parameter == nullptr) return std::vector(whole[axis], if_absent);
  const Tensor* tensor = parameter->constant();
  if (tensor == nullptr) return std::nullopt;
  std::vector<float> values = tensor->to_vector<float>();
  if (values.size() == 1) return std::vector(whole[axis], values[0]);
  const int64_t own_axis = axis - (std::ssize(whole) - tensor->rank());
  const bool fits = own_axis >= 0 && tensor->shape()[own_axis] == whole[axis] && tensor->count() == whole[axis];
  return fits ? std::optional(std::move(values)) : std::nullopt;
}

}  // namespace stretto::cpu
