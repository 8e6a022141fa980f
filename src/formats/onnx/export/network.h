// An ONNX graph in the making.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/type.h"

namespace stretto::onnx::exporter {

/// The first that has Gelu, and the last that TensorRT 10.0 and ONNX Runtime 1.17 read.
inline constexpr int64_t kOpset = 20;

/// One of the file's tensors.
struct Wire {
  size_t number;     ///< In the order of their making.
  Tensor constant;   ///< Of an initialiser.
  std::string name;  ///< Only the model's inputs and outputs have one before the network is finished.
};

using Wires = std::vector<Wire*>;

struct Block;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>, std::shared_ptr<Block>>
      value;
};

using Attributes = std::vector<Attribute>;

/// A node.
struct Step {
  std::string_view type;
  std::string name;
  Wires inputs;  ///< An absent one is null.
  Wires outputs;
  Attributes attributes;
};

/// An input or output of a block.
struct Terminal {
  Wire* wire;
  Type type;
};

/// The main graph, a branch or a loop's body. It sees the wires of the blocks around it.
struct Block {
  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
  std::vector<Step> steps;
};

class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network() = default;

  /// The one that steps are added to.
  Block& block() { return *block_; }

  Wire* new_wire() { return &wires_.emplace_back(Wire{wires_.size()}); }
  Wire* constant(const Tensor& tensor);
  Wire* scalar(DType dtype, double value) { return constant(Tensor::of<double>(dtype, {}, {value})); }
  Wire* integers(const Ints& values) { return constant(Tensor::of(DType::kI64, {std::ssize(values)}, values)); }

  /// `type` and the attributes' names must outlive the network. A step that no output needs is dropped in the end.
  Wires add_all(size_t outputs, std::string_view type, Wires inputs, Attributes attributes = {});
  Wire* add(std::string_view type, Wires inputs, Attributes attributes = {});

  /// These give a constant for a constant.
  Wire* cast(Wire* x, DType from, DType to);
  Wire* transpose(Wire* x, const Ints& order);

  /// Drops the needless steps, and names all others and their wires. Returns the constants that are in use.
  Wires finish();

 protected:
  /// Later steps are named after this layer, which the model calls a `kind`.
  void set_layer(std::string name, std::string kind);
  /// Returns the block that was current.
  Block* enter(Block* block) { return std::exchange(block_, block); }

 private:
  std::deque<Wire> wires_;
  Block main_;
  Block* block_ = &main_;
  std::string layer_;
  std::string kind_;
  /// Small constants go by their content, and large ones by their address.
  std::map<std::tuple<DType, Ints, std::string, const void*>, Wire*> constants_;
  std::map<std::pair<const Wire*, Ints>, Wire*> transposed_constants_;
};

}  // namespace stretto::onnx::exporter
