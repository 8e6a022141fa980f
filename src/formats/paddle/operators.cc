#include "formats/paddle/operators.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/text.h"
#include "formats/operator_lists.h"
#include "formats/paddle/scope.h"
#include "ir/composites/custom.h"

namespace stretto::paddle {
namespace {

using Index = std::unordered_map<std::string_view, const Operator*>;

Index index_by(std::string_view Operator::* kinds) {
  Index index;
  for (const Operators family :
       {activation_operators(), arithmetic_operators(), array_operators(), control_flow_operators(),
        convolution_operators(), creation_operators(), detection_operators(), indexing_operators(), matrix_operators(),
        normalization_operators(), pooling_operators(), quantization_operators(), recurrent_operators(),
        reduction_operators(), resampling_operators(), sequence_operators(), shape_operators(), slicing_operators()}) {
    for (const Operator& entry : family) {
      for (const std::string_view kind : words_of(entry.*kinds)) index.emplace(kind, &entry);
    }
  }
  return index;
}

std::vector<CustomAttribute> custom_attributes(const Call& c) {
  std::vector<CustomAttribute> attributes;
  for (const auto& [name, attribute] : c.operation().attributes) {
    // The only lists of strings are Paddle's own notes, such as the call stack.
    if (attribute.texts.size() == 1) attributes.push_back({name, attribute.texts[0]});
    if (!attribute.texts.empty()) continue;
    const Tensor numbers = c.constant(name);
    const Ints shape = numbers.count() == 1 ? Ints() : numbers.shape();
    attributes.push_back(
        {name, is_float(numbers.dtype()) ? Tensor::of(DType::kF32, shape, attribute.reals) : numbers.reshaped(shape)});
  }
  return attributes;
}

const Index& table(Generation generation) {
  static const Index kLegacy = index_by(&Operator::legacy);
  static const Index kPir = index_by(&Operator::pir);
  return generation == Generation::kLegacy ? kLegacy : kPir;
}

}  // namespace

const Operator* find_operator(Generation generation, std::string_view kind) {
  if (generation == Generation::kPir && kind.ends_with('_')) kind.remove_suffix(1);
  const auto found = table(generation).find(kind);
  return found != table(generation).end() ? found->second : nullptr;
}

OperatorNames legacy_operator_names() { return names_in(table(Generation::kLegacy)); }

OperatorNames pir_operator_names() { return names_in(table(Generation::kPir)); }

std::vector<std::string_view> words_of(std::string_view list) {
  std::vector<std::string_view> words;
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find(' '));
    if (!word.empty()) words.push_back(word);
    list.remove_prefix(std::min(word.size() + 1, list.size()));
  }
  return words;
}

void refuse_fused_forms(const Call& c) {
  constexpr auto kMarks = std::to_array<std::string_view>(
      {"fuse_activation", "fuse_relu", "fuse_brelu", "fuse_with_relu", "fuse_relu_before_depthwise_conv",
       "fuse_residual_connection", "fused_reshape_X", "fused_reshape_Y", "fused_reshape_Out", "fused_transpose_X",
       "fused_transpose_Y", "fused_transpose_Out", "padding_weights"});
  for (const std::string_view mark : kMarks) {
    const auto found = c.operation().attributes.find(mark);
    if (found == c.operation().attributes.end()) continue;
    const auto& [integers, reals, texts] = found->second;
    if (std::ranges::count(integers, 0) == std::ssize(integers) && std::ranges::all_of(texts, &std::string::empty))
      continue;
    throw unsupported("{} is not supported; open the model as it was before Paddle optimised it", mark);
  }
}

Items convert_custom(Builder& b, const Call& c, const CustomFactory& factory) {
  Values inputs;
  for (const Slot& slot : c.operation().inputs) {
    if (slot.variables.empty()) inputs.push_back(nullptr);
    for (const std::string& name : slot.variables) inputs.push_back(expect_tensor(c.scope().find(name), quote(name)));
  }
  const Values outputs = call_custom(b, factory(custom_attributes(c), c.operation().outputs.size()), std::move(inputs));
  return {outputs.begin(), outputs.end()};
}

}  // namespace stretto::paddle
