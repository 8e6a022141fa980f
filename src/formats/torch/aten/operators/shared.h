// What several families of operators have in common: PyTorch's rules for types and axes, and a few layers.
#pragma once

#include <limits>

#include "formats/torch/aten/operators.h"

namespace stretto::torch {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// The most tensors that one call may give. It keeps a damaged size from filling the memory.
inline constexpr int64_t kMaxParts = 1 << 16;

/// The least type that holds both.
DType promote(DType a, DType b);
/// The type in which these tensors and numbers are combined. Numbers yield to tensors of their own kind (bool, integer
/// or float), and so do tensors without axes to those with some. None is passed over.
DType result_type(const Items& operands);
/// Integers and bools go to float32.
inline DType float_type(DType dtype) { return is_float(dtype) ? dtype : DType::kF32; }
inline Value* as_float(Builder& b, Value* x) { return b.cast(x, float_type(x->dtype())); }
/// All in the least type that holds them.
Values promote_all(Builder& b, Values values);
/// The greatest finite value of a float type.
double greatest_finite(DType dtype);

inline Value* negate(Builder& b, Value* x) { return b.unary(op::UnaryFn::kNeg, x); }
inline Value* absolute(Builder& b, Value* x) { return b.unary(op::UnaryFn::kAbs, x); }
inline Value* not_equal(Builder& b, Value* x, double y) { return b.logical_not(b.equal(x, y)); }
/// The quotient rounded towards minus infinity, as Python's // gives it.
Value* floor_quotient(Builder& b, Value* x, Value* y);
Value* truncate(Builder& b, Value* x);
/// atan2(y, x).
Value* angle_of(Builder& b, Value* y, Value* x);
/// x * factor, where the factor is a number among the arguments.
Value* times(Builder& b, const Call& c, Value* x, Key factor);

/// The argument "dim" as sorted axes. None and an empty list mean all of them.
Ints reduced_axes(const Call& c, int64_t rank);
/// Drops the reduced axes, unless the argument "keepdim" says otherwise.
Value* finish_reduction(Builder& b, const Call& c, Value* x, const Ints& axes);
/// A tensor without axes as a vector, along which PyTorch lets it be sorted, indexed and summed.
inline Value* at_least_vector(Builder& b, Value* x) { return x->rank() == 0 ? b.reshape(x, {1}) : x; }
/// The p-norm for any p, with size 1 along the axes.
Value* vector_norm(Builder& b, Value* x, double p, const Ints& axes);
/// Scales down each slice along the axis whose p-norm is above the limit.
Value* limit_norms(Builder& b, Value* x, double p, int64_t axis, double limit);

/// int64 [count]: for each position, how many of the ascending int64 `ends` it has reached. They are at most `count`.
Value* segment_numbers(Builder& b, Value* ends, const Dim& count);

/// x w' + bias, for a bias that may be null.
Value* linear(Builder& b, Value* x, Value* weights, Value* bias);
/// The digit in a name such as "max_pool2d".
int64_t spatial_rank(const Call& c);
/// [N, C, spatial...] or [C, spatial...] as [N, spatial..., C], and a result back in the form of `original`.
Value* to_image(Builder& b, Value* x, int64_t axes);
Value* from_image(Builder& b, Value* image, const Value* original);
/// A list with one entry for each of `rank` axes, where one may stand for all.
Ints per_axis(Ints list, size_t rank);
/// The argument "padding", for each axis of the window.
Shape paddings(const Call& c, const op::Window& window);
op::PadMode pad_mode(const Call& c, Key key);

/// Refuses what a model only does while it is trained.
void expect_inference(bool is_training, std::string_view what);
/// The converter of an operator that does nothing here.
Result first_argument(Builder& b, const Call& c);

}  // namespace stretto::torch
