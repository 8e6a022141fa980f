// Encodes a finished network as a ModelProto, and writes it.
#pragma once

#include <string>

#include "formats/onnx/export/export.h"
#include "formats/onnx/export/network.h"

namespace stretto::onnx::exporter {

/// Where the model would be too large for protobuf, its weights go into a second file beside `path`. That is named
/// after its content and written first, so `path` always holds a model whose weights are its own.
void write_file(const Block& main, const Wires& constants, const Description& description, const std::string& path);

}  // namespace stretto::onnx::exporter
