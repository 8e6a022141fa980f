// One shape rule for each operator, and the checks that they share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ir/ops.h"

namespace stretto::shape_rules {

using Types = std::vector<Type>;

class Operands {
 public:
  explicit Operands(std::span<const Type* const> types) : types_(types) {}

  size_t size() const { return types_.size(); }
  /// Throws if the input is absent.
  const Type& operator[](size_t index) const;
  const Type* optional(size_t index) const { return index < types_.size() ? types_[index] : nullptr; }
  const Operands& at_most(size_t count) const;
  /// Checks an optional input's type and shape, if it is there.
  void expect_optional(size_t index, std::string_view what, DType dtype, const Shape& shape) const;

 private:
  std::span<const Type* const> types_;
};

// `what` names the operand in the message: "the bias".
void expect_dtype(std::string_view what, const Type& type, DType dtype);
void expect_float(std::string_view what, const Type& type);
void expect_indices(std::string_view what, const Type& type);
void expect_rank(std::string_view what, const Type& type, int64_t rank);
void expect_min_rank(std::string_view what, const Type& type, int64_t rank);
void expect_type(std::string_view what, const Type& type, DType dtype, const Shape& shape);
void expect_broadcasts_to(std::string_view what, const Shape& shape, const Shape& target);
void expect_length(std::string_view what, size_t length, int64_t expected);
void expect_axis(int64_t axis, const Type& type);
void expect_function(const op::Unary& unary, DType dtype);

/// Of two sizes that must be equal, the more informative.
inline const Dim& better(const Dim& a, const Dim& b) { return b.is_constant() ? b : a; }

// elementwise.cc
Types infer(const op::Constant& op, const Operands& in);
Types infer(const op::Sizes& op, const Operands& in);
Types infer(const op::Iota& op, const Operands& in);
Types infer(const op::Unary& op, const Operands& in);
Types infer(const op::Binary& op, const Operands& in);
Types infer(const op::Select& op, const Operands& in);
Types infer(const op::Cast& op, const Operands& in);
Types infer(const op::Bitcast& op, const Operands& in);
Types infer(const op::Chain& op, const Operands& in);

// movement.cc
Types infer(const op::Reshape& op, const Operands& in);
Types infer(const op::Transpose& op, const Operands& in);
Types infer(const op::Slice& op, const Operands& in);
Types infer(const op::Concat& op, const Operands& in);
Types infer(const op::Expand& op, const Operands& in);
Types infer(const op::Pad& op, const Operands& in);
Types infer(const op::Gather& op, const Operands& in);
Types infer(const op::GatherElements& op, const Operands& in);
Types infer(const op::GatherNd& op, const Operands& in);
Types infer(const op::ScatterElements& op, const Operands& in);
Types infer(const op::ScatterNd& op, const Operands& in);
Types infer(const op::NonZero& op, const Operands& in);

// reductions.cc
Types infer(const op::Reduce& op, const Operands& in);
Types infer(const op::Cumulative& op, const Operands& in);
Types infer(const op::TopK& op, const Operands& in);
Types infer(const op::Softmax& op, const Operands& in);
Types infer(const op::LayerNorm& op, const Operands& in);
Types infer(const op::GroupNorm& op, const Operands& in);

// products.cc
Types infer(const op::MatMul& op, const Operands& in);
Types infer(const op::Attention& op, const Operands& in);
Types infer(const op::EmbeddingBag& op, const Operands& in);
Types infer(const op::Determinant& op, const Operands& in);
Types infer(const op::Recurrent& op, const Operands& in);
/// Checks the bias, residual and activation of a product, and passes its type on.
Types with_epilogue(Type product, const op::Unary& activation, const Operands& in);

// images.cc
Types infer(const op::Conv& op, const Operands& in);
Types infer(const op::ConvTranspose& op, const Operands& in);
Types infer(const op::Pool& op, const Operands& in);
Types infer(const op::Resize& op, const Operands& in);
Types infer(const op::GridSample& op, const Operands& in);
Types infer(const op::RoiAlign& op, const Operands& in);
Types infer(const op::Nms& op, const Operands& in);

// detection.cc
Types infer(const op::PriorBoxes& op, const Operands& in);
Types infer(const op::DecodeBoxes& op, const Operands& in);
Types infer(const op::MulticlassNms& op, const Operands& in);
Types infer(const op::DetectionOutput& op, const Operands& in);
Types infer(const op::FindCandidates& op, const Operands& in);

// quantization.cc
Types infer(const op::Quantize& op, const Operands& in);
Types infer(const op::Dequantize& op, const Operands& in);
Types infer(const op::Quantized& op, const Operands& in);

// dynamic.cc
Types infer(const op::ReadSizes& op, const Operands& in);
Types infer(const op::If& op, const Operands& in);
Types infer(const op::Loop& op, const Operands& in);
Types infer(const op::Custom& op, const Operands& in);
Types infer(const op::Fail& op, const Operands& in);

}  // namespace stretto::shape_rules
