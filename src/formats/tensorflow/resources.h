// Finds the values of the variables and lookup tables that a graph uses.
#pragma once

#include "formats/side_files.h"
#include "formats/tensorflow/link.h"
#include "formats/tensorflow/saved_model.h"

namespace stretto::tensorflow {

/// A variable or a table.
struct Stored {
  std::string name;
  Tensor value;         ///< For a table, the values of its keys.
  Tensor keys;          ///< Of a table, in ascending order.
  size_t slot = kNone;  ///< Its place in the model's state, if a run may assign it.
  bool fixed_shape = true;
};

using Resources = std::map<std::string, Stored, std::less<>>;

/// Operations that share a name share their variable or table.
std::string_view resource_name(const Operation& operation);

/// Those that the prepared body uses. Slots are in the order of the names.
Resources load_resources(const Body& body, const SavedModel& model, SideFiles& files);

}  // namespace stretto::tensorflow
