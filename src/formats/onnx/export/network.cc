#include "formats/onnx/export/network.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/tensors.h"
#include "ir/evaluate.h"

namespace stretto::onnx::exporter {
namespace {

// Covers shapes, axes and scalars, which repeat all over a model.
constexpr int64_t kMaxComparedBytes = 256;

std::vector<Block*> blocks_of(const Step& step) {
  std::vector<Block*> blocks;
  for (const Attribute& attribute : step.attributes) {
    if (const auto* block = std::get_if<std::shared_ptr<Block>>(&attribute.value)) blocks.push_back(block->get());
  }
  return blocks;
}

void prune(Block& block, std::unordered_set<const Wire*>& needed) {
  for (const Terminal& output : block.outputs) needed.insert(output.wire);
  std::vector<Step> kept;
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    if (std::ranges::none_of(step->outputs, [&](const Wire* output) { return needed.contains(output); })) continue;
    needed.insert(step->inputs.begin(), step->inputs.end());
    for (Block* inner : blocks_of(*step)) prune(*inner, needed);
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  block.steps = std::move(kept);
}

/// Hands out each name once.
class Names {
 public:
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = wanted + '_' + std::to_string(++repeats_[wanted]);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int64_t> repeats_;
};

class Namer {
 public:
  explicit Namer(const Block& main) {
    std::set<std::string> ports;
    for (const Terminal& input : main.inputs) ports.insert(input.wire->name);
    for (const Terminal& output : main.outputs) ports.insert(output.wire->name);
    for (const std::string& port : ports) wires_.take(port);
  }

  void name_steps(Block& block, Wires& constants) {
    for (Step& step : block.steps) {
      step.name = steps_.take(step.name);
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (step.inputs[i] != nullptr && name(*step.inputs[i], step.name + "_input_", i)) {
          constants.push_back(step.inputs[i]);  // Any other was named where it arose.
        }
      }
      for (size_t i = 0; i < step.outputs.size(); ++i) name(*step.outputs[i], step.name + "_output_", i);
      for (Block* inner : blocks_of(step)) {
        for (size_t i = 0; i < inner->inputs.size(); ++i) name(*inner->inputs[i].wire, step.name + "_argument_", i);
        name_steps(*inner, constants);
      }
    }
  }

 private:
  /// False if it has a name already.
  bool name(Wire& wire, const std::string& stem, size_t index) {
    if (!wire.name.empty()) return false;
    wire.name = wires_.take(stem + std::to_string(index));
    return true;
  }

  Names steps_;
  Names wires_;
};

}  // namespace

void Network::set_layer(std::string name, std::string kind) {
  layer_ = std::move(name);
  kind_ = std::move(kind);
}

Wire* Network::constant(const Tensor& tensor) {
  const bool small = tensor.byte_size() <= kMaxComparedBytes;
  const auto* bytes = reinterpret_cast<const char*>(tensor.bytes());
  const std::string content(bytes, bytes + (small ? tensor.byte_size() : 0));
  Wire*& wire = constants_[{tensor.dtype(), tensor.shape(), content, small ? nullptr : bytes}];
  if (wire == nullptr) {
    wire = new_wire();
    wire->constant = tensor;
  }
  return wire;
}

Wires Network::add_all(size_t outputs, std::string_view type, Wires inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  std::string name = layer_;
  if (name.empty() || type != kind_) name.append(name.empty() ? "" : "/").append(type);
  Wires results(outputs);
  for (Wire*& result : results) result = new_wire();
  block_->steps.push_back({type, std::move(name), std::move(inputs), results, std::move(attributes)});
  return results;
}

Wire* Network::add(std::string_view type, Wires inputs, Attributes attributes) {
  return add_all(1, type, std::move(inputs), std::move(attributes))[0];
}

Wire* Network::cast(Wire* x, DType from, DType to) {
  if (from == to) return x;
  // A large one would take more room in the file.
  if (x->constant && x->constant.byte_size() <= kMaxComparedBytes) {
    return constant(evaluate(op::Cast{to}, {&x->constant, 1})[0]);
  }
  return add("Cast", {x}, {{"to", type_code(to)}});
}

Wire* Network::transpose(Wire* x, const Ints& order) {
  if (!x->constant) return add("Transpose", {x}, {{"perm", order}});
  Wire*& result = transposed_constants_[{x, order}];
  if (result == nullptr) result = constant(evaluate(op::Transpose{order}, {&x->constant, 1})[0]);
  return result;
}

Wires Network::finish() {
  std::unordered_set<const Wire*> needed;
  prune(main_, needed);
  Wires constants;
  Namer(main_).name_steps(main_, constants);
  return constants;
}

}  // namespace stretto::onnx::exporter
