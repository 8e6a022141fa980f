// What every importer offers: an opened model that can describe itself and be built into a graph.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/memory.h"
#include "ir/custom_operator.h"
#include "ir/graph.h"
#include "ir/specialization.h"

namespace stretto {

struct ImportOptions {
  /// Where to cut the graph, in the order wanted; empty for the model's own ends.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Sizes that replace the file's, by input. -1 leaves an axis free.
  std::map<std::string, Ints, std::less<>> shapes;
  CustomFactories operators;
  /// Which of a SavedModel's signatures to run; empty for its default. Other formats refuse one.
  std::string signature;
  /// A Paddle program's parameters, as a file or in memory; with neither, they are looked for beside the program. Other
  /// formats refuse them.
  std::string params;
  std::optional<Blob> params_content;
  /// Whether each output that has a LoD in Paddle is given a last output "NAME.lod", of int64 offsets.
  bool lod_outputs = false;
};

/// An input or output as the file declares it. A free size is a lone symbol.
struct Port {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<Shape> shape;  ///< None where the rank is not recorded.
  /// False where the file does not record the type. An input then takes any, and `dtype` is only a guess.
  bool typed = true;
  /// False where the model's framework takes other sizes than the declared ones. A graph is then built for those too.
  bool fixed = true;
};

/// A value that lasts from one run to the next. Each clone has its own.
struct Variable {
  Port port;  ///< Without a shape or a type where a run may change them.
  Tensor initial;
};

using Metadata = std::vector<std::pair<std::string, std::string>>;

class Model {
 public:
  virtual ~Model() = default;

  /// After the cuts and shapes of the options.
  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;
  virtual const Metadata& metadata() const = 0;
  /// Only those that a run may assign; the others are constants.
  virtual std::vector<Variable> variables() const { return {}; }

  /// Builds the graph for inputs of these types, which are in the order of `inputs()`. It may be called any number of
  /// times. Throws NeedsExample where it must assume something and `specialization` holds no example.
  /// The variables follow the inputs, here and in the graph, and their new values follow the graph's outputs.
  virtual Graph build(const std::vector<Type>& inputs, const std::shared_ptr<Specialization>& specialization) const = 0;
};

/// Opens a model in whichever format its content shows. `path` is empty for one in memory, which can have no files
/// beside it. Every unsupported operator is reported here, in one error. Errors leave the path to the caller.
std::unique_ptr<Model> open_model(const Blob& content, const std::string& path, const ImportOptions& options);

}  // namespace stretto
