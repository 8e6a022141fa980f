// The operators of the graph: their attributes, operands and meaning.
//
// Each comment gives `(inputs) -> outputs`; an input marked `?` may be absent. Axes count from the front. Images are
// channels last: [batch, spatial..., channels]. Indices are int32 or int64, may count from the end, and are checked at
// run time. Sizes that an operator needs are Dims in its attributes, never tensors.
#pragma once

#include <limits>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/detection_ops.h"
#include "ir/reflection.h"
#include "ir/type.h"

namespace stretto {

class Graph;
class CustomOperator;

namespace op {

// ---- Sources ----

/// () -> value. The elements may lie, misaligned, in a mapped file.
struct Constant {
  Tensor value;
  STRETTO_OP("constant", value)
};

/// () -> a small tensor whose elements are Dims: what is left of a model's shape arithmetic when it is used as data.
struct Sizes {
  Shape values;
  Ints shape;
  DType dtype = DType::kI64;
  STRETTO_OP("sizes", values, shape, dtype)
};

/// () -> int64 [0, 1, ..., count - 1].
struct Iota {
  Dim count;
  STRETTO_OP("iota", count)
};

// ---- Elementwise. Operands share one type and broadcast as in NumPy. ----

/// kIdentity, kAbs, kNeg and kSign take any number, kNot takes bools and integers, and the rest take floats.
/// kRound goes to the nearest even. With the attributes `a` and `b`:
///   kClamp: min(max(x, a), b), which keeps NaN      kLeakyRelu: x < 0 ? a * x : x
///   kElu: x < 0 ? a * (exp(x) - 1) : x              kHardSigmoid: clamp(a * x + b, 0, 1)
///   kHardSwish: x * clamp(x / 6 + 0.5, 0, 1)
STRETTO_ENUM(UnaryFn, kIdentity, kAbs, kNeg, kSign, kNot, kFloor, kCeil, kRound, kSqrt, kReciprocal, kExp, kLog, kSin,
             kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kErf, kSigmoid, kSoftplus,
             kClamp, kLeakyRelu, kElu, kHardSigmoid, kHardSwish, kSilu, kGelu, kGeluTanh)

/// (x) -> fn(x).
struct Unary {
  UnaryFn fn = UnaryFn::kIdentity;
  float a = 0;
  float b = 0;
  bool operator==(const Unary&) const = default;
  STRETTO_OP("unary", fn, a, b)
};

inline constexpr Unary kRelu{UnaryFn::kClamp, 0, std::numeric_limits<float>::infinity()};

/// Integers wrap, kDiv truncates them, and dividing them by 0 is an error. kMod has the sign of the divisor, and kRem
/// that of the dividend. kMin and kMax keep NaN. kPrelu is a < 0 ? a * b : a. kAnd, kOr and kXor take bools and
/// integers, and the shifts integers. The last three give bools.
STRETTO_ENUM(BinaryFn, kAdd, kSub, kMul, kDiv, kMod, kRem, kPow, kMin, kMax, kPrelu, kAnd, kOr, kXor, kShiftLeft,
             kShiftRight, kEqual, kLess, kLessEqual)

constexpr bool is_comparison(BinaryFn fn) { return fn >= BinaryFn::kEqual; }

/// (a, b) -> fn(a, b).
struct Binary {
  BinaryFn fn = BinaryFn::kAdd;
  STRETTO_OP("binary", fn)
};

/// (bool condition, a, b) -> condition ? a : b.
struct Select {
  STRETTO_OP("select")
};

/// (x) -> x in another type, by the rules of `convert`.
struct Cast {
  DType to = DType::kF32;
  STRETTO_OP("cast", to)
};

/// (x) -> the same bits as another type of the same size.
struct Bitcast {
  DType to = DType::kF32;
  STRETTO_OP("bitcast", to)
};

/// Fused. (x...) -> the last of several elementwise steps on one float type, none of them a comparison.
struct Chain {
  struct Step {
    std::variant<Unary, Binary> op;
    Ints operands;  ///< The node's inputs are numbered first, and then the results of earlier steps.
    STRETTO_FIELDS(op, operands)
  };
  std::vector<Step> steps;
  STRETTO_OP("chain", steps)
};

// ---- Data movement, on any type ----

/// (x) -> the same elements.
struct Reshape {
  Shape shape;
  STRETTO_OP("reshape", shape)
};

/// (x) -> y, whose axis i is x's axis order[i].
struct Transpose {
  Ints order;
  STRETTO_OP("transpose", order)
};

/// (x) -> x[starts + i * steps] for i below `sizes`. Each list covers every axis. Steps are not 0.
struct Slice {
  Shape starts;
  Shape sizes;
  Ints steps;
  STRETTO_OP("slice", starts, sizes, steps)
};

/// (x...) -> joined along the axis.
struct Concat {
  int64_t axis = 0;
  STRETTO_OP("concat", axis)
};

/// (x) -> x broadcast to exactly this shape.
struct Expand {
  Shape shape;
  STRETTO_OP("expand", shape)
};

/// kReflect mirrors without repeating the edge.
STRETTO_ENUM(PadMode, kConstant, kEdge, kReflect, kWrap)

/// (x, scalar value? = 0) -> x with a border. Each list covers every axis. A negative amount crops, before padding.
struct Pad {
  Shape before;
  Shape after;
  PadMode mode = PadMode::kConstant;
  STRETTO_OP("pad", before, after, mode)
};

/// (x, indices) -> x with the axis replaced by the axes of `indices`.
struct Gather {
  int64_t axis = 0;
  STRETTO_OP("gather", axis)
};

/// (x, indices) -> y[i, j] = x[i, indices[i, j]] (for axis 1), of the indices' shape. Both have one rank.
struct GatherElements {
  int64_t axis = 0;
  STRETTO_OP("gather_elements", axis)
};

/// (x, indices [batch..., outer..., k]) -> [batch..., outer..., rest...]: each row of k indexes the axes of x after
/// the `batch_rank` that both share.
struct GatherNd {
  int64_t batch_rank = 0;
  STRETTO_OP("gather_nd", batch_rank)
};

STRETTO_ENUM(ScatterFn, kReplace, kAdd, kMul, kMin, kMax)

/// (x, indices, updates) -> x with the updates applied, in order, where GatherElements would read.
struct ScatterElements {
  int64_t axis = 0;
  ScatterFn fn = ScatterFn::kReplace;
  STRETTO_OP("scatter_elements", axis, fn)
};

/// (x, indices, updates) -> x with the updates applied, in order, where GatherNd would read.
struct ScatterNd {
  ScatterFn fn = ScatterFn::kReplace;
  STRETTO_OP("scatter_nd", fn)
};

/// (bool x) -> int64 [count, rank]: the positions that are true, in order. `count` is how many there are.
struct NonZero {
  Dim count;
  STRETTO_OP("non_zero", count)
};

// ---- Along axes ----

/// Over no elements these give 0, NaN (0 for integers), 1, the greatest value and the least. On bools, kMin is "all"
/// and kMax is "any".
STRETTO_ENUM(ReduceFn, kSum, kMean, kProd, kMin, kMax)

/// (x) -> x with size 1 along `axes`, which are sorted.
struct Reduce {
  ReduceFn fn = ReduceFn::kSum;
  Ints axes;
  STRETTO_OP("reduce", fn, axes)
};

/// (x) -> the running sum or product along the axis, each element included.
struct Cumulative {
  ReduceFn fn = ReduceFn::kSum;
  int64_t axis = 0;
  STRETTO_OP("cumulative", fn, axis)
};

/// (x) -> values, int64 indices: the first `k` along the axis after a stable sort in which NaN is the greatest.
/// With k = 1 this is argmax or argmin.
struct TopK {
  Dim k;
  int64_t axis = 0;
  bool largest = true;
  STRETTO_OP("top_k", k, axis, largest)
};

/// Fused. (x) -> the softmax along the axis, or its logarithm.
struct Softmax {
  int64_t axis = 0;
  bool log = false;
  STRETTO_OP("softmax", axis, log)
};

/// Fused. (x [..., C], scale? [C], bias? [C]) -> (x - mean) / sqrt(variance + epsilon) * scale + bias over the last
/// axis. Without `center`, the mean is taken as 0: the RMS norm.
struct LayerNorm {
  float epsilon = 1e-5F;
  bool center = true;
  STRETTO_OP("layer_norm", epsilon, center)
};

/// Fused. (x [N, ..., C], scale? [C], bias? [C]) -> the same over each image's groups of channels.
struct GroupNorm {
  int64_t groups = 1;
  float epsilon = 1e-5F;
  STRETTO_OP("group_norm", groups, epsilon)
};

// ---- Products. With a bias, residual or activation they are fused: activation(product + bias + residual). ----

/// (a [..., M, K], b [..., K, N], bias? [N], residual? like the result) -> [..., M, N]. Leading axes broadcast.
/// With `transpose_b`, b is [..., N, K].
struct MatMul {
  bool transpose_b = false;
  Unary activation;
  STRETTO_OP("matmul", transpose_b, activation)
};

/// How a kernel slides. Each list has one entry for each spatial axis.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Shape pad_before;
  Shape pad_after;
  STRETTO_FIELDS(kernel, strides, dilations, pad_before, pad_after)
};

/// (x [N, spatial..., C], weights [O, C / groups, kernel...], bias? [O], residual?) -> [N, spatial..., O].
/// Weights keep the layout that most files use, so that they stay in the mapped file until they are packed.
struct Conv {
  Window window;
  int64_t groups = 1;
  Unary activation;
  STRETTO_OP("conv", window, groups, activation)
};

/// (x, weights [C, O / groups, kernel...], bias? [O], residual?) -> the gradient of Conv with respect to its input.
/// The padding is cut from the result; a negative amount lengthens it.
struct ConvTranspose {
  Window window;
  int64_t groups = 1;
  Unary activation;
  STRETTO_OP("conv_transpose", window, groups, activation)
};

/// Fused. (q [B, Sq, H, D], k [B, Sk, G, D], v [B, Sk, G, E], mask? broadcast to [B, H, Sq, Sk]) -> [B, Sq, H, E]:
/// softmax(scale * q k' + mask) v for each head. Head h uses head h / (H / G) of k and v.
struct Attention {
  float scale = 1;
  bool kv_heads_first = false;    ///< k and v are [B, G, Sk, ...], as caches keep them.
  bool zero_masked_rows = false;  ///< A row whose mask is all minus infinity weighs everything 0, not NaN.
  STRETTO_OP("attention", scale, kv_heads_first, zero_masked_rows)
};

/// Fused. (table [V, E], indices [..., L]) -> [..., E]: the sum, mean, minimum or maximum of the L rows.
struct EmbeddingBag {
  ReduceFn fn = ReduceFn::kSum;
  STRETTO_OP("embedding_bag", fn)
};

/// (x [..., N, N]) -> the determinants [...].
struct Determinant {
  STRETTO_OP("determinant")
};

STRETTO_ENUM(Cell, kRnn, kGru, kLstm)
STRETTO_ENUM(Direction, kForward, kReverse, kBoth)

/// (x [T, B, I], w [D, G * H, I], r [D, G * H, H], bias? [D, 2, G * H], int64 lengths? [B], h0? [D, B, H],
///  c0? [D, B, H], peepholes? [D, 3, H]) -> y [T, B, D, H], h [D, B, H] and, from an LSTM, c [D, B, H].
/// D counts the directions and G the gates: update, reset and candidate for a GRU; input, output, forget and candidate
/// for an LSTM, whose peepholes are in the same order. The biases are for w and then for r. Past a length, y is 0.
struct Recurrent {
  Cell cell = Cell::kLstm;
  Direction direction = Direction::kForward;
  std::vector<Unary> activations;  ///< For each direction: RNN 1; GRU gates, candidate; LSTM gates, candidate, output.
  float clip = 0;                  ///< Above 0, bounds the inputs of the gates and the candidate.
  bool reset_after = false;        ///< GRU: the reset gate applies after the product with r and its bias.
  bool couple_forget = false;      ///< LSTM: the forget gate is 1 - the input gate.
  STRETTO_OP("recurrent", cell, direction, activations, clip, reset_after, couple_forget)
};

// ---- Images ----

STRETTO_ENUM(PoolFn, kMax, kAverage)

/// (x [N, spatial..., C]) -> each window's maximum or average. Padding never wins a maximum. An average divides by the
/// number of its taps that lie in x extended by `counted_before` and `counted_after`; empty lists mean no extension.
struct Pool {
  PoolFn fn = PoolFn::kMax;
  Window window;
  Shape counted_before;
  Shape counted_after;
  STRETTO_OP("pool", fn, window, counted_before, counted_after)
};

STRETTO_ENUM(Interpolation, kNearest, kLinear, kCubic)
/// Where an output pixel lies in the input. The formulas are those of ONNX's coordinate_transformation_mode.
STRETTO_ENUM(Coordinates, kHalfPixel, kHalfPixelSymmetric, kPytorchHalfPixel, kAlignCorners, kAsymmetric,
             kTfHalfPixelForNearest, kCrop)
STRETTO_ENUM(Rounding, kHalfDown, kHalfUp, kFloor, kCeil)

/// (x, float32 scales? [rank], float32 region? [2, rank]) -> x resampled to `sizes`, along any of its axes.
/// Without `scales`, each is its new size over its old. `region` holds the starts and ends, from 0 to 1, for kCrop.
struct Resize {
  Shape sizes;
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  float cubic_a = -0.75F;
  bool exclude_outside = false;  ///< Taps outside x weigh 0, and the others are scaled up to sum to 1.
  bool antialias = false;        ///< When shrinking, the filter widens by 1 / scale.
  float outside_value = 0;       ///< For kCrop, where a pixel lies outside x.
  STRETTO_OP("resize", sizes, interpolation, coordinates, rounding, cubic_a, exclude_outside, antialias, outside_value)
};

STRETTO_ENUM(Border, kZeros, kEdge, kReflect)

/// (x [N, spatial..., C], grid [N, out..., r]) -> [N, out..., C]. A grid point has one coordinate for each of the r
/// spatial axes, the innermost first, from -1 to 1.
struct GridSample {
  Interpolation interpolation = Interpolation::kLinear;
  Border border = Border::kZeros;
  bool align_corners = false;
  STRETTO_OP("grid_sample", interpolation, border, align_corners)
};

/// (x [N, H, W, C], regions [R, 4] as x1, y1, x2, y2, images [R] as indices) -> [R, height, width, C].
struct RoiAlign {
  PoolFn fn = PoolFn::kAverage;
  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;  ///< For each bin and axis; 0 is one for each pixel that the bin covers.
  float scale = 1;
  bool half_pixel = true;  ///< Shifts regions by -0.5. Otherwise a region is at least one pixel wide.
  STRETTO_OP("roi_align", fn, height, width, samples, scale, half_pixel)
};

/// (boxes [B, N, 4], scores [B, C, N], scalars overlap_threshold, score_threshold?, soft_sigma?) ->
/// int64 rows [B * C * K, 3] of (batch, class, box), their scores [B * C * K], and the int64 number of rows in use;
/// the rest are 0. K = min(N, limit) is the most that one class keeps. All inputs are float32.
/// A box is two opposite corners, in either order; one of no area overlaps nothing. Boxes scoring above the threshold
/// are taken from the highest, ties going to the lower index, unless they overlap a taken box by more than
/// `overlap_threshold`. A sigma above 0 instead multiplies scores by exp(-overlap^2 / (2 * sigma)).
struct Nms {
  Dim limit;
  STRETTO_OP("nms", limit)
};

// ---- Quantisation. Integers stand for the real numbers (x - zero) * scale. A scale is float32, a zero has the type of
// its integers and is 0 if absent, and both broadcast to the integers. ----

/// Fused. (float32 x, scale, zero?) -> round(x / scale) + zero, with ties to even, saturated to int8 or uint8.
struct Quantize {
  DType to = DType::kU8;
  STRETTO_OP("quantize", to)
};

/// Fused. (int8 or uint8 x, scale, zero?) -> the real numbers, as float32.
struct Dequantize {
  STRETTO_OP("dequantize")
};

/// Fused. (operands..., scale? and zero? of each operand..., scale? and zero? of the result) -> `op` on the real
/// numbers that the operands stand for, quantised if `to` is int8 or uint8. An operand without a scale is float32
/// already. If `to` is int32 there are no scales at all, and `op` is a bare product of the operands less their zeros,
/// exactly.
struct Quantized {
  std::variant<Chain, Reduce, Pool, MatMul, Conv> op;
  int64_t operands = 1;
  DType to = DType::kF32;
  /// Above 0, a MatMul's weights have a scale and a zero for each run of this many along the depth, which it divides.
  int64_t block = 0;
  STRETTO_OP("quantized", op, operands, to, block)

  /// Positions among the inputs. The result counts as the operand after the last.
  size_t scale_of(size_t operand) const { return operands + (2 * operand); }
  size_t zero_of(size_t operand) const { return scale_of(operand) + 1; }
};

// ---- Dynamic: these give symbols their values, and so divide a run into stages ----

/// (integer x) -> nothing. Binds each symbol to the matching element of x.
struct ReadSizes {
  std::vector<std::string> symbols;
  bool natural = false;  ///< The symbols are sizes, so a negative element is an error.
  STRETTO_OP("read_sizes", symbols, natural)
};

/// The outputs of an operator whose sizes are not all known until it has run.
struct Results {
  std::vector<Type> types;
  std::vector<std::string> symbols;  ///< Those that this node binds. Each stands alone as a size in `types`.
  STRETTO_FIELDS(types, symbols)
};

/// (bool scalar, arguments...) -> the outputs of one branch. Both take all the arguments, and see the outer symbols.
struct If {
  std::shared_ptr<Graph> then_branch;
  std::shared_ptr<Graph> else_branch;
  Results results;
  STRETTO_OP("if", then_branch, else_branch, results)
};

/// (int64 scalar limit, bool scalar go_on, carried..., invariants...) -> carried..., stacked...
/// The body is (int64 scalar iteration, carried..., invariants...) -> go_on, carried..., items... Each item is stacked
/// along a new first axis. The body sees the outer symbols; a carried input whose size changes has a symbol of its own.
struct Loop {
  std::shared_ptr<Graph> body;
  int64_t carried = 0;
  Results results;
  STRETTO_OP("loop", body, carried, results)
};

/// (x?...) -> what the user's kernel makes of them.
struct Custom {
  std::shared_ptr<const CustomOperator> kernel;
  Results results;
  STRETTO_OP("custom", kernel, results)
};

/// () -> results, never: a run that gets here fails. It stands for a branch that cannot work at the given sizes.
struct Fail {
  std::string message;
  Results results;
  STRETTO_OP("fail", message, results)
};

}  // namespace op

using AnyOp =
    std::variant<op::Constant, op::Sizes, op::Iota, op::Unary, op::Binary, op::Select, op::Cast, op::Bitcast, op::Chain,
                 op::Reshape, op::Transpose, op::Slice, op::Concat, op::Expand, op::Pad, op::Gather, op::GatherElements,
                 op::GatherNd, op::ScatterElements, op::ScatterNd, op::NonZero, op::Reduce, op::Cumulative, op::TopK,
                 op::Softmax, op::LayerNorm, op::GroupNorm, op::MatMul, op::Conv, op::ConvTranspose, op::Attention,
                 op::EmbeddingBag, op::Determinant, op::Recurrent, op::Pool, op::Resize, op::GridSample, op::RoiAlign,
                 op::Nms, op::PriorBoxes, op::DecodeBoxes, op::MulticlassNms, op::DetectionOutput, op::FindCandidates,
                 op::Quantize, op::Dequantize, op::Quantized, op::ReadSizes, op::If, op::Loop, op::Custom, op::Fail>;

/// Any one operator. Copying so wide a variant is much code, which this has compiled once and not in every file.
struct Op : AnyOp {
  using AnyOp::AnyOp;
  Op();
  Op(const Op& other);
  Op(Op&& other) noexcept;
  Op& operator=(const Op& other);
  Op& operator=(Op&& other) noexcept;
  ~Op();
};

/// The positions of the inputs of MatMul, Conv and ConvTranspose.
enum ProductInput { kData, kWeights, kBias, kResidual };

/// The operator inside.
Op inner_op(const op::Quantized& quantized);

/// The operator's name, or its function's for Unary and Binary: "conv", "add", "quantized_conv".
std::string name(const Op& op);

/// Whether the operator is run between plans, not inside one.
bool is_dynamic(const Op& op);
/// The `results` attribute, where there is one.
const op::Results* results_of(const Op& op);
/// The symbols that running the operator binds.
std::span<const std::string> defined_symbols(const Op& op);
/// The branches or body.
std::vector<Graph*> subgraphs(const Op& op);

/// Adds the symbols that the attributes mention, leaving out the insides of subgraphs.
void collect_symbols(const Op& op, SymbolSet& symbols);
/// The operator with every Dim evaluated.
Op bind(Op op, const Bindings& bindings);

}  // namespace stretto
