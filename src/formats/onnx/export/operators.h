// The ONNX steps for each operator. Each function defines all the outputs of its node.
#pragma once

#include "base/error.h"
#include "formats/onnx/export/translator.h"

namespace stretto::onnx::exporter {

/// Translates a fused operator by its definition.
void decompose(Translator& t, const Node& node);
/// Computes the node in another type, to which its operands of the type `from` are converted.
void compute_as(Translator& t, const Node& node, DType from, DType to);

// elementwise.cc
void translate(Translator& t, const Node& node, const op::Unary& op);
void translate(Translator& t, const Node& node, const op::Binary& op);
void translate(Translator& t, const Node& node, const op::Select& op);
void translate(Translator& t, const Node& node, const op::Cast& op);
void translate(Translator& t, const Node& node, const op::Bitcast& op);
void translate(Translator& t, const Node& node, const op::Quantize& op);
void translate(Translator& t, const Node& node, const op::Dequantize& op);

// movement.cc
void translate(Translator& t, const Node& node, const op::Constant& op);
void translate(Translator& t, const Node& node, const op::Sizes& op);
void translate(Translator& t, const Node& node, const op::Iota& op);
void translate(Translator& t, const Node& node, const op::Reshape& op);
void translate(Translator& t, const Node& node, const op::Transpose& op);
void translate(Translator& t, const Node& node, const op::Slice& op);
void translate(Translator& t, const Node& node, const op::Concat& op);
void translate(Translator& t, const Node& node, const op::Expand& op);
void translate(Translator& t, const Node& node, const op::Pad& op);
void translate(Translator& t, const Node& node, const op::Gather& op);
void translate(Translator& t, const Node& node, const op::GatherElements& op);
void translate(Translator& t, const Node& node, const op::GatherNd& op);
void translate(Translator& t, const Node& node, const op::ScatterElements& op);
void translate(Translator& t, const Node& node, const op::ScatterNd& op);
void translate(Translator& t, const Node& node, const op::NonZero& op);

// reductions.cc
void translate(Translator& t, const Node& node, const op::Reduce& op);
void translate(Translator& t, const Node& node, const op::Cumulative& op);
void translate(Translator& t, const Node& node, const op::TopK& op);
void translate(Translator& t, const Node& node, const op::Softmax& op);
void translate(Translator& t, const Node& node, const op::LayerNorm& op);
void translate(Translator& t, const Node& node, const op::GroupNorm& op);
void translate(Translator& t, const Node& node, const op::Determinant& op);

// layers.cc
void translate(Translator& t, const Node& node, const op::MatMul& op);
void translate(Translator& t, const Node& node, const op::Conv& op);
void translate(Translator& t, const Node& node, const op::ConvTranspose& op);
void translate(Translator& t, const Node& node, const op::Quantized& op);
void translate(Translator& t, const Node& node, const op::Pool& op);
void translate(Translator& t, const Node& node, const op::Recurrent& op);

// resampling.cc
void translate(Translator& t, const Node& node, const op::Resize& given);
void translate(Translator& t, const Node& node, const op::GridSample& op);
void translate(Translator& t, const Node& node, const op::RoiAlign& op);

// detection.cc
void translate(Translator& t, const Node& node, const op::Nms& op);
void translate(Translator& t, const Node& node, const op::PriorBoxes& op);
void translate(Translator& t, const Node& node, const op::DecodeBoxes& op);
void translate(Translator& t, const Node& node, const op::MulticlassNms& op);
void translate(Translator& t, const Node& node, const op::DetectionOutput& op);

// control_flow.cc
void translate(Translator& t, const Node& node, const op::ReadSizes& op);
void translate(Translator& t, const Node& node, const op::If& op);
void translate(Translator& t, const Node& node, const op::Loop& op);

}  // namespace stretto::onnx::exporter
