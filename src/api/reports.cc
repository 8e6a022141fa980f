#include "api/reports.h"

#include <fmt/core.h>

#include <array>

namespace stretto {
namespace {

std::string step_name(const op::Unary& unary) { return unary == op::kRelu ? "relu" : name(Op(unary)); }
std::string step_name(const op::Binary& binary) { return name(Op(binary)); }

/// What follows the operator's own name. `operands` leaves out a quantised node's scales and zeros.
template <typename Operator>
std::string fused_parts(const Operator& op, std::span<Value* const> operands) {
  std::string parts;
  if constexpr (std::is_same_v<Operator, op::Quantized>) {
    return std::visit([&](const auto& inner) { return fused_parts(inner, operands); }, op.op);
  } else if constexpr (std::is_same_v<Operator, op::Chain>) {
    for (const op::Chain::Step& step : op.steps) {
      parts += (parts.empty() ? " of " : ", ") + std::visit([](const auto& fn) { return step_name(fn); }, step.op);
    }
  } else if constexpr (requires { op.activation; }) {
    const auto has = [&](size_t index) { return index < operands.size() && operands[index] != nullptr; };
    if (has(kBias)) parts += " + bias";
    if (has(kResidual)) parts += " + residual";
    if (op.activation.fn != op::UnaryFn::kIdentity) parts += " + " + step_name(op.activation);
  }
  return parts;
}

}  // namespace

LayerName::LayerName(const Node& node) : origin(node.origin()), op(name(node.op())), operation(operation_name(node)) {}

std::string operation_name(const Node& node) {
  Values operands = node.inputs();
  if (const auto* quantized = node.as<op::Quantized>()) operands.resize(quantized->operands);
  return name(node.op()) + std::visit([&](const auto& op) { return fused_parts(op, operands); }, node.op());
}

std::string size_name(const Dim& size) { return size.symbol_name() != nullptr ? *size.symbol_name() : to_string(size); }

std::string with_unit(double amount, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{:.3g} {}{}", amount, kPrefixes[prefix], unit);
}

}  // namespace stretto
