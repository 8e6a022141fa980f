#include "api/insight/pairing.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "ir/evaluate.h"
#include "passes/quantization/names.h"

namespace stretto {
namespace {

using Names = std::set<std::string, std::less<>>;

/// It hands on the same numbers in the same order.
bool only_converts(const Node& node) {
  if (node.is_any<op::Cast>()) return is_float(node.input(0)->dtype()) && is_float(node.output()->dtype());
  return node.is_any<op::Reshape, op::Quantize, op::Dequantize>();
}

/// The nodes that compute something from `x`, and null where it is an output.
void find_readers(const Value& x, std::vector<const Node*>& readers) {
  if (x.is_output()) readers.push_back(nullptr);
  for (const Node* user : x.users()) {
    only_converts(*user) && user->input(0) == &x ? find_readers(*user->output(), readers) : readers.push_back(user);
  }
}

/// Smoothing scales the channels of these layers' inputs, which may have been folded into the layers before them.
Names smoothed_layers(const EngineOptions& options) {
  Names names;
  if (!options.optimize.quantization.recipe) return names;
  for (const auto& [name, settings] : options.optimize.quantization.recipe->layers) {
    if (!settings.peaks.empty()) names.insert({name, name.substr(0, name.rfind('#'))});
  }
  return names;
}

bool is_layer_result(const Value& x, const Names& smoothed) {
  std::vector<const Node*> readers;
  find_readers(x, readers);
  const Origin& origin = x.producer()->origin();
  const auto is_outside = [&](const Node* reader) {
    return reader == nullptr || reader->origin().name != origin.name || reader->origin().kind != origin.kind;
  };
  const auto is_smoothed = [&](const Node* reader) {
    return reader != nullptr && smoothed.contains(quantization::model_name(*reader));
  };
  return std::ranges::any_of(readers, is_outside) && !std::ranges::all_of(readers, is_smoothed);
}

/// By the layer's name and kind, and the number of elements.
auto layer_results(const Program& program, const Names& smoothed) {
  std::map<std::array<std::string, 3>, std::vector<const Value*>> results;
  program.for_each_node([&](const Node& node, const Backend*) {
    if (node.is_any<op::Constant>() || only_converts(node)) return;
    for (const Value* x : node.outputs()) {
      if (!is_layer_result(*x, smoothed)) continue;
      results[{node.origin().name, node.origin().kind, to_string(product(x->shape()))}].push_back(x);
    }
  });
  return results;
}

}  // namespace

std::unordered_map<const Value*, const Value*> pair_results(const Program& ours, const Program& theirs,
                                                            const EngineOptions& options) {
  const Names smoothed = smoothed_layers(options);
  auto partners = layer_results(theirs, smoothed);
  std::unordered_map<const Value*, const Value*> pairs;
  for (const auto& [layer, values] : layer_results(ours, smoothed)) {
    const std::vector<const Value*>& others = partners[layer];
    for (size_t i = 0; others.size() == values.size() && i < values.size(); ++i) pairs.emplace(values[i], others[i]);
  }
  return pairs;
}

Tensor real_numbers(const Node& node, const Tensor& result) {
  const auto* quantized = node.as<op::Quantized>();
  // Pooling may work on the bytes themselves, under a scale of 1 that is not theirs.
  if (quantized == nullptr || std::holds_alternative<op::Pool>(quantized->op)) return result;
  std::vector<Tensor> operands{result};
  for (const size_t index : {quantized->scale_of(quantized->operands), quantized->zero_of(quantized->operands)}) {
    const Value* x = node.input(index);
    if (x == nullptr) break;
    if (x->constant() == nullptr) return result;
    operands.push_back(x->constant()->aligned());
  }
  return operands.size() > 1 ? evaluate(op::Dequantize{}, operands)[0] : result;
}

}  // namespace stretto
