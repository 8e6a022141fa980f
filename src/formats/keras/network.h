// A model's layers and the calls that join them, in one form for every version of the description.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/keras/saved_file.h"

namespace stretto::keras {

struct Definition;
struct Layer;

/// One call of a layer. The tensors among its arguments are References.
struct Step {
  const Layer* layer = nullptr;
  int64_t call = 0;
  Item positional;
  Item keywords;

  std::vector<Reference> references() const;
};

/// An input or output of a network.
struct End {
  std::string name;
  Reference source;
};

struct Network {
  std::vector<End> inputs;
  std::vector<End> outputs;
  std::vector<Step> steps;
};

/// Also a model, a recurrent cell, an activation function or an operation such as keras.ops.sum.
struct Layer {
  enum class Role { kLayer, kOperation, kCustom };

  std::string kind;  ///< The name of its class or function.
  std::string name;
  Role role = Role::kLayer;
  Item config;
  const Definition* definition = nullptr;  ///< Null if Stretto has none.

  /// What it wraps or applies, by the name of the attribute: "layer", "cell", "activation".
  std::vector<std::pair<std::string, std::shared_ptr<Layer>>> parts;
  /// A model's layers, or a stack's cells. One that is shared between models appears in each.
  std::vector<std::shared_ptr<Layer>> members;
  Network network;

  std::map<std::string, Tensor, std::less<>> weights;
  /// Where a .keras archive keeps its weights and assets: "layers/dense_1".
  std::string path;

  /// Null if it has none.
  const Layer* part(std::string_view attribute) const;
  const Layer* member(std::string_view member_name) const;
};

/// The model as a layer, still without weights.
std::shared_ptr<Layer> read_model(const Item& description, const Writer& writer);

/// Leaves the steps that lead from the inputs to the outputs, in an order in which they can run. Returns the names of
/// the input layers that are needed but not among the inputs.
std::vector<std::string> schedule(Network& network);

/// `layer "dense_1" (Dense)`.
std::string describe(const Layer& layer);

}  // namespace stretto::keras
