// Fourier transforms, windows and mel filters.
#include "ir/composites/signals.h"

#include <array>
#include <cmath>

#include "formats/onnx/operators.h"
#include "ir/composites/indexing.h"

namespace stretto::onnx {
namespace {

double fixed_number(Builder& b, const Call& node, size_t index, std::string_view what) {
  return b.assume_constant(node.scalar(index), what).to_vector<double>()[0];
}

Items dft(Builder& b, const Call& node) {
  Value* x = node.input(0);
  const int64_t axis = node.opset() < 20             ? node.integer("axis", 1)
                       : node.optional(2) != nullptr ? convert<int64_t>(fixed_number(b, node, 2, "the axis"))
                                                     : -2;
  const bool inverse = node.flag("inverse");
  const bool half = node.flag("onesided");
  const Dim length = node.optional(1) != nullptr ? node.size(1)
                     : inverse && half           ? (x->size(axis) - 1) * 2
                                                 : x->size(axis);
  if (!half) return fourier(b, x, axis, length, inverse);
  return (inverse ? from_half_spectrum : half_spectrum)(b, x, axis, length);
}

Items stft(Builder& b, const Call& node) {
  Value* x = node.input(0);
  if (x->rank() == 2) x = b.unsqueeze(x, {2});  // As PyTorch exports a real signal.
  Value* window = node.optional(2);
  const Dim length = window != nullptr ? window->size(0) : node.optional(3) != nullptr ? node.size(3) : x->size(1);
  Value* pieces = frames(b, x, length, node.size(1));
  if (window != nullptr) pieces = b.mul(pieces, b.unsqueeze(window, {1}));
  return node.flag("onesided", true) ? half_spectrum(b, pieces, 2, length) : fourier(b, pieces, 2, length, false);
}

Value* window(Builder& b, const Call& node, const std::array<double, 3>& coefficients) {
  return b.cast(cosine_window(b, node.size(0), node.flag("periodic", true), coefficients),
                node.dtype("output_datatype", DType::kF32));
}

Items hann(Builder& b, const Call& node) { return window(b, node, {0.5, 0.5}); }
Items blackman(Builder& b, const Call& node) { return window(b, node, {0.42, 0.5, 0.08}); }

Items hamming(Builder& b, const Call& node) {
  if (node.opset() < 29) return window(b, node, {25.0 / 46, 21.0 / 46});
  return window(b, node, {node.real("alpha", 0.54F), node.real("beta", 0.46F)});
}

/// Triangles whose corners are evenly spaced in mels, and then rounded down to whole frequency bins.
Items mel_weights(Builder& b, const Call& node) {
  const Dim bands = node.size(0);
  const Dim length = node.size(1);
  const auto number = [&](size_t index) { return b.cast(node.scalar(index), DType::kF64); };
  // The scale of mels cancels out, which leaves the logarithm.
  constexpr double kCornerHertz = 700;
  const auto warped = [&](size_t index) { return b.log(b.add(b.div(number(index), kCornerHertz), 1)); };
  Value* spacing = b.div(b.sub(warped(4), warped(3)), b.size(bands + 2, DType::kF64));
  Value* marks = b.add(b.mul(b.cast(b.iota(bands + 2), DType::kF64), spacing), warped(3));
  Value* hertz = b.mul(b.sub(b.exp(marks), 1), kCornerHertz);
  Value* corners = b.unary(op::UnaryFn::kFloor, b.div(b.mul(hertz, b.size(length + 1, DType::kF64)), number(2)));

  Value* left = b.slice(corners, 0, 0, bands);
  Value* peak = b.slice(corners, 0, 1, bands);
  Value* right = b.slice(corners, 0, 2, bands);
  Value* bin = b.cast(positions(b, floor_div(length, 2) + 1, 0, 2), DType::kF64);
  Value* foot = b.select(b.less(bin, peak), left, right);
  // A side of no width gives minus infinity here, and so 0.
  Value* slope = b.div(b.unary(op::UnaryFn::kAbs, b.sub(bin, peak)), b.unary(op::UnaryFn::kAbs, b.sub(foot, peak)));
  Value* weights = b.select(b.equal(bin, peak), b.scalar(bin, 1), b.max(b.sub(1, slope), 0));
  return b.cast(weights, node.dtype("output_datatype", DType::kF32));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlackmanWindow", blackman},
    {"DFT", dft},
    {"HammingWindow", hamming},
    {"HannWindow", hann},
    {"MelWeightMatrix", mel_weights},
    {"STFT", stft},
});

}  // namespace

Operators signal_operators() { return kOperators; }

}  // namespace stretto::onnx
