// Turns the declarations of inputs and outputs into ports.
#pragma once

#include "formats/model.h"
#include "formats/onnx/proto.h"

namespace stretto::onnx {

/// Gives each free size a symbol: its name in the file where that identifies it, and otherwise a new one.
class PortMaker {
 public:
  /// New symbols avoid the names in this graph's declarations.
  explicit PortMaker(const GraphProto& graph);

  /// `sizes`, if given, replace the declared ones; -1 leaves an axis free. Refuses anything but a tensor.
  Port make(const ValueInfoProto& value, const Ints* sizes = nullptr);

 private:
  Dim make_size(const ValueInfoProto::Size& size, const std::string& owner, const Shape& earlier);

  SymbolSet taken_;
  int64_t clashes_ = 1;
};

}  // namespace stretto::onnx
