#include "formats/paddle/program.h"

#include <algorithm>
#include <array>

namespace stretto::paddle {
namespace {

constexpr auto kTypeCodes = std::to_array<std::pair<int64_t, DType>>({
    {0, DType::kBool},
    {1, DType::kI16},
    {2, DType::kI32},
    {3, DType::kI64},
    {4, DType::kF16},
    {5, DType::kF32},
    {6, DType::kF64},
    {20, DType::kU8},
    {21, DType::kI8},
    {22, DType::kBF16},
});

}  // namespace

const Declaration& Program::declaration(std::string_view name) const {
  static const Declaration kUnknown;
  const auto found = variables.find(name);
  return found != variables.end() ? found->second : kUnknown;
}

std::optional<DType> find_dtype(int64_t code) {
  const auto* found = std::ranges::find_if(kTypeCodes, [&](const auto& entry) { return entry.first == code; });
  return found != kTypeCodes.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const auto& [code, dtype] : kTypeCodes) {
    if (name == stretto::name(dtype) || name == short_name(dtype)) return dtype;
  }
  return std::nullopt;
}

const Names& variables_in(const std::vector<Slot>& slots, std::string_view name) {
  static const Names kNone;
  const auto found = std::ranges::find(slots, name, &Slot::name);
  return found != slots.end() ? found->variables : kNone;
}

NameSet assigned_in(std::span<const Block> blocks) {
  NameSet names;
  for (const Block& block : blocks) {
    for_each_operation(block, [&](const Operation& operation) {
      for (const Slot& slot : operation.outputs) names.insert(slot.variables.begin(), slot.variables.end());
    });
  }
  return names;
}

}  // namespace stretto::paddle
