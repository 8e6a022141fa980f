#include "backends/cpu/int8/epilogue.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/strided_copy.h"

namespace stretto::cpu {

std::shared_ptr<const Epilogue> Epilogue::make(Isa isa, const Node& node, const op::Unary& activation,
                                               std::vector<float> scales) {
  const auto& op = *node.as<op::Quantized>();
  std::vector<Coded> operands = coded_operands(op, node.inputs());
  const std::optional<Grid> result = grid_of(op.to, operands.back().scale, operands.back().zero_point);
  operands.pop_back();
  operands.resize(kResidual + 1);
  const std::optional<Grid> residual = grid_of(operands[kResidual]);
  auto bias = along_axis(operands[kBias].values, 0, Ints{std::ssize(scales)}, 0);
  // The result's scale is folded into the others, which one of 0 or below would turn to nonsense.
  if (!result || !std::isnormal(result->scale) || result->scale < 0) return nullptr;
  if (!residual || !bias || operands[kBias].scale != nullptr) return nullptr;
  return std::make_shared<Epilogue>(isa, activation, std::move(scales), std::move(*bias),
                                    operands[kResidual].values != nullptr ? residual : std::nullopt, *result);
}

Epilogue::Epilogue(Isa isa, const op::Unary& activation, std::vector<float> scales, std::vector<float> bias,
                   std::optional<Grid> residual, Grid result)
    : kernels_(&byte_kernels(isa)),
      activation_(isa, activation),
      columns_(std::ssize(scales)),
      scales_(std::move(scales)),
      bias_(std::move(bias)),
      residual_(residual),
      result_(result),
      in_two_steps_(result.is_bytes() && !activation_.clamps && activation.fn != op::UnaryFn::kIdentity) {
  const bool in_steps = result.is_bytes() && !in_two_steps_;
  const float unit = in_steps ? result.scale : 1;
  const Grid addend = residual.value_or(Grid());
  for (float& scale : scales_) scale /= unit;
  for (float& shift : bias_) shift = (shift - (static_cast<float>(addend.zero) * addend.scale)) / unit;
  scales_.resize(columns_ + kByteRowSlack);
  bias_.resize(columns_ + kByteRowSlack);

  const auto bound = [&](float x) {
    const auto zero = static_cast<float>(result.zero);
    return in_steps ? std::clamp(x / unit, -zero, 255 - zero) : x;
  };
  settings_ = {.residual_stride = columns_,
               .residual_flip = addend.flip(),
               .residual_scale = addend.scale / unit,
               .low = bound(activation_.low),
               .high = bound(activation_.high),
               .zero = result.zero,
               .flip = result.flip()};
}

void Epilogue::run(const Frame& frame, const SumBlock& block) const {
  const int64_t corner = (block.first_row * columns_) + block.first_column;
  std::byte* const out = frame.output<std::byte>() + (corner * (result_.is_bytes() ? 1 : sizeof(float)));
  if (result_.dtype == DType::kI32) {
    return copy_matrix(static_cast<const std::byte*>(block.sums), {block.stride, 1}, out, {columns_, 1}, block.rows,
                       block.columns, sizeof(int32_t));
  }

  Rescale rescale = settings_;
  rescale.sums = block.sums;
  rescale.sums_stride = block.stride;
  rescale.rows = block.rows;
  rescale.columns = block.columns;
  rescale.row_scales = block.row_scales;
  rescale.scales = &scales_[block.first_column];
  rescale.bias = &bias_[block.first_column];
  if (residual_ && residual_->is_bytes()) rescale.byte_residual = frame.input<uint8_t>(kResidual) + corner;
  if (residual_ && !residual_->is_bytes()) rescale.float_residual = frame.input(kResidual) + corner;
  rescale.out = in_two_steps_ ? block.sums : out;
  rescale.out_stride = in_two_steps_ ? block.stride : columns_;
  const bool in_steps = result_.is_bytes() && !in_two_steps_;
  kernels_->rescale[block.floats][in_steps](rescale);
  if (in_steps) return;

  const bool is_dense = block.columns == columns_ && rescale.out_stride == columns_;
  const int64_t length = is_dense ? block.rows * columns_ : block.columns;
  for (int64_t row = 0; row < (is_dense ? 1 : block.rows); ++row) {
    float* real = static_cast<float*>(rescale.out) + (row * rescale.out_stride);
    activation_.finish(real, length);
    const void* from = real;
    if (in_two_steps_)
      kernels_->quantize[result_.flip() != 0](&from, out + (row * columns_), length, result_.attributes());
  }
}

}  // namespace stretto::cpu
