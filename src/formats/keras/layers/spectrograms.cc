// Audio preprocessing.
#include <array>
#include <cmath>
#include <numbers>

#include "formats/keras/shared.h"
#include "formats/tensorflow/apply.h"
#include "ir/composites/arithmetic.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"
#include "ir/composites/signals.h"

namespace stretto::keras {
namespace {

// ---- STFTSpectrogram, whose transform is a convolution with weights ----

WeightNames transform_weights(const Item& config) {
  WeightNames names;
  if (config["mode"] != "imag") names.trainable.emplace_back("real_kernel");
  if (config["mode"] != "real") names.trainable.emplace_back("imag_kernel");
  return names;
}

/// From the two parts of the transform, [..., frequencies], of which one may be null.
Value* spectrum_in_mode(Builder& b, const Call& call, Value* real, Value* imaginary) {
  const Item& mode = call["mode"];
  if (real == nullptr || imaginary == nullptr) return real != nullptr ? real : imaginary;
  if (mode == "angle") return tensorflow::apply_operator(b, "Atan2", {}, {imaginary, real}).at(0);
  if (mode == "stft") return b.concat({real, imaginary}, -1);
  Value* power = b.add(b.mul(real, real), b.mul(imaginary, imaginary));
  if (mode == "psd") return b.add(power, pad_axis(b, b.slice(power, -1, 1, power->size(-1) - 2), -1, 1, 1));
  Value* magnitude = b.sqrt(b.max(power, kEpsilon));
  if (mode == "magnitude") return magnitude;
  if (mode == "log") return b.log(magnitude);
  throw call.unknown_choice("mode");
}

Results stft_spectrogram(Builder& b, const Call& call) {
  Value* x = call.real_input();
  if (x->rank() != 3) throw invalid("the input {} does not have rank 3", to_string(x->shape()));
  if (!call.channels_first()) x = b.to_channels_first(x);
  Value* signals = b.unsqueeze(merge_axes(b, x, 0, 2), {-1});
  const int64_t length = call["frame_length"].integer();
  const op::Window window = window_over(call, signals, {length}, {call["frame_step"].integer(length / 2)});
  const auto part = [&](std::string_view name) {
    Value* kernel = call.weight(name, {length, 1, -1});
    return kernel != nullptr ? b.apply(op::Conv{window}, {signals, filter_of(b, call, kernel)}) : nullptr;
  };
  // [B, channels, frames, frequencies]
  Value* y =
      split_axis(b, spectrum_in_mode(b, call, part("real_kernel"), part("imag_kernel")), 0, sizes_between(x, 0, 2));
  if (call["expand_dims"].flag()) return call.channels_first() ? y : b.to_channels_last(y);
  return call.from_channels_last(merge_axes(b, b.move_axis(y, 1, 2), 2, 4));
}

// ---- MelSpectrogram ----

Value* frame_window(Builder& b, const Call& call, int64_t fft_length) {
  const int64_t length = call["sequence_length"].integer(fft_length);
  const double level = call.choice<double>("window", {{"hann", 0.5}, {"hamming", 0.54}});
  // TensorFlow's periodic window is the symmetric one where the length is odd.
  Value* window = cosine_window(b, length, length % 2 == 0, {level, 1 - level, 0});
  return pad_axis(b, window, 0, (fft_length - length) / 2, ceil_div(fft_length - length, 2));
}

/// float64 [frequencies, bands]: triangles that are evenly spaced in mels.
Value* mel_filters(Builder& b, const Call& call, const Dim& frequencies) {
  const auto to_mels = [&](Value* hertz) { return b.log(b.add(b.div(hertz, 700), 1)); };
  const auto steps = [&](const Dim& count, int64_t axis) { return b.cast(positions(b, count, axis, 2), DType::kF64); };
  const double nyquist = call["sampling_rate"].real() / 2;
  const int64_t bands = call["num_mel_bins"].integer();
  Value* low = to_mels(b.scalar(DType::kF64, call["min_freq"].real()));
  Value* high = to_mels(b.scalar(DType::kF64, call["max_freq"].real(nyquist)));
  Value* mels = to_mels(b.mul(steps(frequencies, 0), nyquist / static_cast<double>(frequencies.value() - 1)));
  Value* places = b.div(b.mul(b.sub(mels, low), static_cast<double>(bands) + 1), b.sub(high, low));
  return relu(b, b.sub(1, b.unary(op::UnaryFn::kAbs, b.sub(places, b.add(steps(bands, 1), 1)))));
}

/// The floor follows the loudest element of the whole batch.
Value* to_decibels(Builder& b, const Call& call, Value* power) {
  const double least = call["min_power"].real();
  const double reference = 10 * std::log10(std::max(std::abs(call["ref_power"].real()), least));
  Value* levels = b.sub(b.mul(b.log(b.max(power, least)), 10 / std::numbers::ln10), reference);
  return b.max(levels, b.sub(b.reduce(op::ReduceFn::kMax, levels, iota(0, levels->rank())), call["top_db"].real()));
}

Results mel_spectrogram(Builder& b, const Call& call) {
  Value* x = widen(b, call.real_input());
  const int64_t length = call["fft_length"].integer();
  Value* signals = b.unsqueeze(merge_axes(b, x, 0, x->rank() - 1), {-1});
  Value* padded = b.apply(op::Pad{{0, length / 2, 0}, {0, length / 2, 0}, op::PadMode::kReflect}, {signals});
  Value* framed = frames(b, padded, length, call["sequence_stride"].integer());
  if (!call["window"].is_none())
    framed = b.mul(framed, b.unsqueeze(b.cast(frame_window(b, call, length), x->dtype()), {-1}));
  Value* spectrum = half_spectrum(b, framed, 2, length);
  Value* power = b.reduce(op::ReduceFn::kSum, b.mul(spectrum, spectrum), {-1}, false);
  if (const double exponent = call["mag_exp"].real(); exponent != 2)
    power = b.binary(op::BinaryFn::kPow, power, exponent / 2);
  Value* mels = b.matmul(power, b.cast(mel_filters(b, call, power->size(-1)), x->dtype()));
  if (call["power_to_db"].flag()) mels = to_decibels(b, call, mels);
  return b.cast(split_axis(b, b.move_axis(mels, 1, 2), 0, sizes_between(x, 0, x->rank() - 1)), call.dtype());
}

constexpr auto kLayers = std::to_array<Definition>({
    {"STFTSpectrogram", stft_spectrogram,
     "inputs mode frame_length frame_step fft_length window periodic scaling padding data_format expand_dims",
     kDropsMask, transform_weights},
    {"MelSpectrogram", mel_spectrogram,
     "inputs fft_length sequence_stride sequence_length window sampling_rate num_mel_bins min_freq max_freq "
     "power_to_db top_db mag_exp min_power ref_power"},
});

}  // namespace

Definitions spectrogram_layers() { return kLayers; }

}  // namespace stretto::keras
