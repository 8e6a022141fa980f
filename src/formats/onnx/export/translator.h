// A network that knows which of its wires hold which of the graph's values.
//
// The graph is channels last and ONNX is channels first, so a wire may hold its value with the axes in any order. A
// transpose only changes that order, operators that work in any order keep it, and a Transpose step is added when an
// operator asks for an order that no wire has.
#pragma once

#include <functional>
#include <unordered_map>

#include "formats/onnx/export/network.h"
#include "formats/onnx/export/sizes.h"
#include "ir/builder.h"

namespace stretto::onnx::exporter {

inline Ints natural_order(int64_t rank) { return iota(0, rank); }
/// The order in which ONNX has the axes of an image.
Ints channels_first(int64_t rank);

class Translator : public Network {
 public:
  /// Builds values from stand-ins for some others.
  using Recipe = std::function<Values(Builder&, const Values&)>;

  /// A wire whose axis i is its value's axis order[i].
  struct Form {
    Wire* wire;
    Ints order;
  };

  Translator();

  SizeWires& sizes() { return sizes_; }

  // ---- Reading values ----

  /// Null for null.
  Wire* get(const Value* x) { return x != nullptr ? get(x, natural_order(x->rank())) : nullptr; }
  Wire* get(const Value* x, const Ints& order);
  /// An operand that is broadcast to a result with this order, and may have fewer axes.
  Wire* get_broadcast(const Value* x, const Ints& order);
  /// The wires that hold the value so far, the first being the one that computed it.
  std::vector<Form> forms(const Value* x) const;
  /// The order for a result of this rank that moves the least of the operands.
  Ints best_order(const Values& operands, int64_t rank) const;
  Ints best_order(Value* x) const { return best_order({x}, x->rank()); }
  /// The elements, if the file will have them as a constant.
  const Tensor* constant_of(const Value* x);

  // ---- Defining values ----

  bool is_defined(const Value* x) const { return views_.contains(x); }
  void define(const Value* y, Wire* wire) { define(y, wire, natural_order(y->rank())); }
  void define(const Value* y, Wire* wire, const Ints& order);
  /// These add no step.
  void define_same(const Value* y, const Value* x) { define_transposed(y, x, natural_order(x->rank())); }
  void define_transposed(const Value* y, const Value* x, const Ints& order);
  /// A value outside any graph, for a recipe to read.
  Value* adopt(Wire* wire, Type type);
  /// A size that no other value has.
  Dim new_size() { return Dim::symbol(scratch_builder_.new_symbol()); }

  // ---- Translating ----

  /// Later steps are named after it.
  void set_origin(const Origin& origin);
  /// Adds the steps for a graph whose inputs are defined.
  void translate(const Graph& graph);
  /// Translates what the recipe builds, and returns those values.
  Values build(const Values& inputs, const Recipe& recipe);
  /// Defines the node's outputs as what the recipe builds from its inputs.
  void rewrite(const Node& node, const Recipe& recipe);
  /// Returns a block inside the current one, with the steps that `fill` adds.
  std::shared_ptr<Block> nest(const std::function<void()>& fill);
  /// Defines the input of a nested graph as a value of the one around it.
  void pass_in(const Value* parameter, const Value* argument);

  Wire* reshape(Wire* x, Shape from, const Shape& to);

 private:
  /// Values that are transposes of each other share their forms, whose orders count the axes of the first of them.
  struct View {
    std::shared_ptr<std::vector<Form>> family;
    Ints axes;  ///< Which of those axes each of the value's own is.
  };

  void translate(const Node& node);
  Wire* add_reshape(Wire* x, const Shape& from, const Shape& to);

  SizeWires sizes_{*this};
  std::unordered_map<const Value*, View> views_;
  std::unordered_map<const Wire*, std::pair<Wire*, Shape>> reshaped_from_;
  Graph scratch_;
  Builder scratch_builder_{scratch_};
  std::vector<std::shared_ptr<Graph>> built_;  ///< Keeps the keys of `views_` alive.
};

}  // namespace stretto::onnx::exporter
