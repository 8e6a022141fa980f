// Turns symbolic sizes back into the shape arithmetic that ONNX does at run time.
#pragma once

#include <map>
#include <string>

#include "formats/onnx/export/network.h"

namespace stretto {
struct Atom;
}  // namespace stretto

namespace stretto::onnx::exporter {

/// A size is read from the first tensor that has it, and otherwise computed. What a subgraph adds is not seen outside
/// it, so it works on a copy.
class SizeWires {
 public:
  explicit SizeWires(Network& network) : network_(&network) {}

  /// An int64 vector; a constant where all the sizes are.
  Wire* vector(const Shape& sizes);
  /// An int64 scalar.
  Wire* scalar(const Dim& size);

  bool knows(const Dim& size) const;
  /// Notes the sizes of a tensor that are not known yet.
  void learn(Wire* tensor, const Shape& shape);
  /// From now on the size is `value`, an int64 [1].
  void set(const Dim& size, Wire* value);
  /// The length of a tensor's axis, as an int64 [1].
  Wire* measure(Wire* tensor, int64_t axis);

 private:
  Wire* concatenate(const Shape& sizes);
  Wire* element(const Dim& size);
  Wire* sum_of_terms(const Dim& size);
  Wire* function(const Atom& atom);

  Network* network_;
  std::map<std::string, Wire*> known_;
};

}  // namespace stretto::onnx::exporter
