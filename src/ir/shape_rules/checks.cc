#include "base/text.h"
#include "ir/shape_rules/rules.h"

namespace stretto::shape_rules {

const Type& Operands::operator[](size_t index) const {
  if (optional(index) == nullptr) throw invalid("input {} is missing", index);
  return *types_[index];
}

const Operands& Operands::at_most(size_t count) const {
  if (size() > count)
    throw invalid("expected at most {}, got {}", plural(static_cast<int64_t>(count), "input"), size());
  return *this;
}

void Operands::expect_optional(size_t index, std::string_view what, DType dtype, const Shape& shape) const {
  if (const Type* type = optional(index)) expect_type(what, *type, dtype, shape);
}

void expect_dtype(std::string_view what, const Type& type, DType dtype) {
  if (type.dtype != dtype) throw invalid("{} must be {}, not {}", what, name(dtype), name(type.dtype));
}

void expect_float(std::string_view what, const Type& type) {
  if (!is_float(type.dtype)) throw invalid("{} must be of a floating-point type, not {}", what, name(type.dtype));
}

void expect_indices(std::string_view what, const Type& type) {
  if (type.dtype != DType::kI32 && type.dtype != DType::kI64) {
    throw invalid("{} must be int32 or int64, not {}", what, name(type.dtype));
  }
}

void expect_rank(std::string_view what, const Type& type, int64_t rank) {
  if (type.rank() != rank) throw invalid("{} must have rank {}, not the shape {}", what, rank, to_string(type.shape));
}

void expect_min_rank(std::string_view what, const Type& type, int64_t rank) {
  if (type.rank() < rank) {
    throw invalid("{} must have rank {} or more, not the shape {}", what, rank, to_string(type.shape));
  }
}

void expect_type(std::string_view what, const Type& type, DType dtype, const Shape& shape) {
  if (type.dtype != dtype || provably_different(type.shape, shape)) {
    throw invalid("{} must be {}, not {}", what, describe(Type{dtype, shape}), describe(type));
  }
}

void expect_broadcasts_to(std::string_view what, const Shape& shape, const Shape& target) {
  bool fits = shape.size() <= target.size();
  for (size_t i = 1; fits && i <= shape.size(); ++i) {
    const Dim& size = shape[shape.size() - i];
    fits = !provably_different(size, 1) || !provably_different(size, target[target.size() - i]);
  }
  if (!fits) throw invalid("{} of shape {} does not broadcast to {}", what, to_string(shape), to_string(target));
}

void expect_length(std::string_view what, size_t length, int64_t expected) {
  if (static_cast<int64_t>(length) != expected) throw invalid("expected {} {}, got {}", expected, what, length);
}

void expect_axis(int64_t axis, const Type& type) {
  if (axis < 0 || axis >= type.rank()) {
    throw invalid("axis {} is out of range for the shape {}", axis, to_string(type.shape));
  }
}

}  // namespace stretto::shape_rules
