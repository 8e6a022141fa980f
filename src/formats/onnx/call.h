// One node, as its converter sees it: checked access to inputs and attributes.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "formats/choices.h"
#include "formats/onnx/item.h"
#include "formats/onnx/proto.h"
#include "ir/builder.h"

namespace stretto::onnx {

class Scope;

class Call {
 public:
  Call(Scope& scope, const NodeProto& node, Items inputs) : scope_(scope), node_(node), inputs_(std::move(inputs)) {}

  Scope& scope() const { return scope_; }
  const NodeProto& proto() const { return node_; }
  /// The version of the node's domain.
  int64_t opset() const;
  /// The program that wrote the model, and its version.
  const std::string& producer() const;

  // ---- Inputs ----

  /// Throws if it is absent or no tensor.
  Value* input(size_t index) const;
  /// Null if it is absent.
  Value* optional(size_t index) const;
  /// An input that must have one element, as a scalar. Null if it is absent.
  Value* optional_scalar(size_t index) const;
  Value* scalar(size_t index) const;
  /// All of them, of which there is at least one.
  Values inputs() const;
  const Items& items() const { return inputs_; }
  Item item(size_t index) const { return index < inputs_.size() ? inputs_[index] : Item(); }

  /// An integer input of one element, as a Dim. `natural` has the run check that it is not negative.
  Dim size(size_t index, bool natural = true) const;
  /// A list that was an attribute in earlier opsets and is an input in later ones, as Dims.
  std::optional<Shape> sizes(std::string_view name, size_t index, bool natural) const;
  /// The same for a list that must be known while the graph is built, such as axes.
  std::optional<Ints> fixed_integers(std::string_view name, size_t index) const;

  /// Refuses a node that has this optional input, which `what` names.
  void refuse_input(size_t index, std::string_view what) const;

  // ---- Outputs ----

  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  // ---- Attributes. One without a fallback is required. Whole numbers read the same as integers or as floats. ----

  /// Null if it is absent.
  const AttributeProto* attribute(std::string_view name) const;
  bool has(std::string_view name) const { return attribute(name) != nullptr; }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string text(std::string_view name, std::optional<std::string_view> fallback = std::nullopt) const;
  Ints integers(std::string_view name, std::optional<Ints> fallback = std::nullopt) const;
  /// Empty if it is absent.
  std::vector<float> reals(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;
  /// An element type. 0 counts as absent.
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt) const;

  /// What the attribute's text stands for. The first option is the default.
  template <typename T>
  T choice(std::string_view name, Choices<T> choices) const {
    return meaning_of(text(name, choices.begin()->first), choices, [&] { return unknown_choice(name); });
  }

 private:
  const AttributeProto& required(std::string_view name) const;
  Error unknown_choice(std::string_view name) const;

  Scope& scope_;
  const NodeProto& node_;
  Items inputs_;
};

}  // namespace stretto::onnx
