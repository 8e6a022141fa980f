// Complex numbers, Fourier transforms, and the features of speech.
#include "ir/composites/signals.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include "formats/tensorflow/operators/shared.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

using op::UnaryFn;

Items one(const Complex& z) { return Items(1, z); }

Complex complex_at(Builder& b, const Call& node, size_t index) {
  if (const auto* z = std::get_if<Complex>(&node.item(index))) return *z;
  Value* real = node.input(index);
  return {real, b.full(real->dtype(), real->shape(), 0)};
}

/// With the parts along a last axis, as the transforms take them, and back.
Value* interleaved(Builder& b, const Complex& z) { return stack(b, {z.real, z.imaginary}, -1); }
Complex parts_of(Builder& b, Value* x) { return {slice_at(b, x, -1, 0), slice_at(b, x, -1, 1)}; }

Complex conjugate(Builder& b, const Complex& z) { return {z.real, b.unary(UnaryFn::kNeg, z.imaginary)}; }
Value* energy(Builder& b, const Complex& z) { return b.add(b.mul(z.real, z.real), b.mul(z.imaginary, z.imaginary)); }

Complex times(Builder& b, const Complex& x, const Complex& y) {
  return {b.sub(b.mul(x.real, y.real), b.mul(x.imaginary, y.imaginary)),
          b.add(b.mul(x.real, y.imaginary), b.mul(x.imaginary, y.real))};
}

Items make_complex(Builder& b, const Call& node) {
  const Shape shape = broadcast(node.input(0)->shape(), node.input(1)->shape());
  return one({b.expand(node.input(0), shape), b.expand(node.input(1), shape)});
}

// ---- Transforms along the last `kAxes` axes ----

template <int64_t kAxes, bool kInverse>
Items transform(Builder& b, const Call& node) {
  Value* x = interleaved(b, complex_at(b, node, 0));
  for (int64_t axis = -2; axis > -2 - kAxes; --axis) x = fourier(b, x, axis, x->size(axis), kInverse);
  return one(parts_of(b, x));
}

Shape lengths_of(const Call& node, size_t count) {
  Shape lengths = node.sizes(1);
  if (lengths.size() != count) throw invalid("fft_length must have {} elements, not {}", count, lengths.size());
  return lengths;
}

template <int64_t kAxes>
Items real_transform(Builder& b, const Call& node) {
  const Shape lengths = lengths_of(node, kAxes);
  Value* x = half_spectrum(b, b.unsqueeze(node.input(0), {-1}), -2, lengths.back());
  if (kAxes == 2) x = fourier(b, x, -3, lengths[0], false);
  return one(parts_of(b, x));
}

template <int64_t kAxes>
Items inverse_real_transform(Builder& b, const Call& node) {
  const Shape lengths = lengths_of(node, kAxes);
  Value* x = interleaved(b, complex_at(b, node, 0));
  if (kAxes == 2) x = fourier(b, x, -3, lengths[0], true);
  return b.squeeze(from_half_spectrum(b, x, -2, lengths.back()), {-1});
}

// ---- Speech ----

/// [samples, channels] -> [channels, frames, frequencies], with a Hann window and a transform whose length is a
/// power of 2.
Items spectrogram(Builder& b, const Call& node) {
  const int64_t length = node.integer("window_size");
  const int64_t step = node.integer("stride");
  if (length < 2 || length > kMaxSize || step < 1) throw invalid("cannot take {} samples at every {}", length, step);
  Value* signals = b.transpose(node.input(0, 2), {1, 0});
  Value* starts = b.mul(positions(b, max(floor_div(signals->size(1) - length, step) + 1, 0), 0, 2), b.size(step));
  Value* window = b.cast(cosine_window(b, length, true, {0.5, 0.5, 0}), signals->dtype());
  Value* windowed = b.mul(b.gather(signals, b.add(starts, b.iota(length)), 1), window);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  Value* squared = energy(b, parts_of(b, half_spectrum(b, b.unsqueeze(windowed, {-1}), -2, padded)));
  return node.flag("magnitude_squared") ? squared : b.sqrt(squared);
}

Value* real_range(Builder& b, const Dim& count, int64_t axis) {
  return b.cast(positions(b, count, axis, 2), DType::kF64);
}

/// float64 [frequencies, bands]: triangles that are evenly spaced on the mel scale.
Value* mel_filters(Builder& b, const Call& node, const Dim& frequencies, int64_t bands) {
  constexpr double kBreak = 700;
  const double lower = node.real("lower_frequency_limit", 20);
  const double upper = node.real("upper_frequency_limit", 4000);
  const double spacing = (std::log1p(upper / kBreak) - std::log1p(lower / kBreak)) / static_cast<double>(bands + 1);
  Value* bins = real_range(b, frequencies, 0);
  Value* hertz = b.div(b.mul(b.cast(node.scalar(1), DType::kF64), 0.5), b.size(frequencies - 1, DType::kF64));
  Value* places = b.div(b.sub(log1p(b, b.div(b.mul(bins, hertz), kBreak)), std::log1p(lower / kBreak)), spacing);
  Value* weights = b.max(b.sub(1, b.unary(UnaryFn::kAbs, b.sub(places, b.add(real_range(b, bands, 1), 1)))), 0);
  Value* first = b.unary(UnaryFn::kFloor, b.add(b.div(lower, hertz), 1.5));
  return b.select(b.less(bins, first), b.scalar(weights, 0), weights);
}

Items cepstrum(Builder& b, const Call& node) {
  constexpr double kFloor = 1e-12;
  Value* squared = node.input(0, 3);
  const int64_t bands = node.integer("filterbank_channel_count", 40);
  const int64_t count = node.integer("dct_coefficient_count", 13);
  if (count < 1 || count > bands || bands > kMaxSize)
    throw invalid("cannot take {} coefficients of {} bands", count, bands);
  Value* filtered = b.matmul(b.sqrt(squared), b.cast(mel_filters(b, node, squared->size(2), bands), squared->dtype()));
  Value* angles = b.mul(b.mul(b.add(real_range(b, bands, 0), 0.5), real_range(b, count, 1)),
                        std::numbers::pi / static_cast<double>(bands));
  Value* cosines = b.mul(b.unary(UnaryFn::kCos, angles), std::sqrt(2 / static_cast<double>(bands)));
  return b.matmul(b.log(b.max(filtered, kFloor)), b.cast(cosines, squared->dtype()));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Angle", [](Builder& b, const Call& n) -> Items { return angle_of(b, complex_at(b, n, 0)); }},
    {"AudioSpectrogram", spectrogram},
    {"Complex", make_complex},
    {"ComplexAbs", [](Builder& b, const Call& n) -> Items { return b.sqrt(energy(b, complex_at(b, n, 0))); }},
    {"Conj", [](Builder& b, const Call& n) { return one(conjugate(b, complex_at(b, n, 0))); }},
    {"FFT", transform<1, false>},
    {"FFT2D", transform<2, false>},
    {"IFFT", transform<1, true>},
    {"IFFT2D", transform<2, true>},
    {"IRFFT", inverse_real_transform<1>},
    {"IRFFT2D", inverse_real_transform<2>},
    {"Imag", [](Builder& b, const Call& n) -> Items { return complex_at(b, n, 0).imaginary; }},
    {"Mfcc", cepstrum},
    {"RFFT", real_transform<1>},
    {"RFFT2D", real_transform<2>},
    {"Real", [](Builder& b, const Call& n) -> Items { return complex_at(b, n, 0).real; }},
});

// ---- Other operators, on complex numbers ----

/// Those that treat the two parts alike and apart.
constexpr auto kLinear = std::to_array<std::string_view>(
    {"Add",      "AddN",     "AddV2",     "BroadcastTo", "ConcatV2", "EnsureShape", "ExpandDims",   "Fill",
     "GatherV2", "Mean",     "Neg",       "Pack",        "Pad",      "Reshape",     "ReverseV2",    "Roll",
     "Select",   "SelectV2", "Slice",     "Split",       "SplitV",   "Squeeze",     "StridedSlice", "Sub",
     "Sum",      "Tile",     "Transpose", "Unpack",      "ZerosLike"});

Items convert_part(Builder& b, const Call& node, Converter converter, Value* Complex::* part) {
  Items inputs = node.items();
  for (Item& item : inputs) {
    if (const auto* z = std::get_if<Complex>(&item)) item = Item(z->*part);
  }
  return converter(b, Call(b, node.operation(), std::move(inputs), nullptr));
}

Items cast_complex(Builder& b, const Call& node) {
  const Complex z = complex_at(b, node, 0);
  const std::optional<DType> part = complex_part(node.integer("DstT"));
  return part ? one({b.cast(z.real, *part), b.cast(z.imaginary, *part)}) : Items(b.cast(z.real, node.dtype("DstT")));
}

Items divide_complex(Builder& b, const Call& node) {
  const Complex divisor = complex_at(b, node, 1);
  const Complex z = times(b, complex_at(b, node, 0), conjugate(b, divisor));
  return one({b.div(z.real, energy(b, divisor)), b.div(z.imaginary, energy(b, divisor))});
}

Items exp_complex(Builder& b, const Call& node) {
  const Complex z = complex_at(b, node, 0);
  Value* radius = b.exp(z.real);
  return one({b.mul(radius, b.unary(UnaryFn::kCos, z.imaginary)), b.mul(radius, b.unary(UnaryFn::kSin, z.imaginary))});
}

constexpr auto kComplexForms = std::to_array<Operator>({
    {"Cast", cast_complex},
    {"Exp", exp_complex},
    {"Mul", [](Builder& b, const Call& n) { return one(times(b, complex_at(b, n, 0), complex_at(b, n, 1))); }},
    {"RealDiv", divide_complex},
});

}  // namespace

Items convert_complex(Builder& b, const Call& node, Converter converter) {
  const std::string& kind = node.kind();
  if (const auto* own = std::ranges::find(kComplexForms, kind, &Operator::kind); own != kComplexForms.end()) {
    return own->convert(b, node);
  }
  if (kind == "Shape" || kind == "Size" || kind == "Rank") return convert_part(b, node, converter, &Complex::real);
  if (std::ranges::count(kLinear, kind) == 0) return converter(b, node);
  const Values real = tensors_in(convert_part(b, node, converter, &Complex::real));
  const Values imaginary = tensors_in(convert_part(b, node, converter, &Complex::imaginary));
  Items results;
  for (size_t i = 0; i < real.size(); ++i) results.emplace_back(Complex{real[i], imaginary[i]});
  return results;
}

Operators signal_operators() { return kOperators; }

}  // namespace stretto::tensorflow
