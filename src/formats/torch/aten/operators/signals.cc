// Fourier transforms, whole and over sliding frames.
#include "ir/composites/signals.h"

#include <array>

#include "formats/torch/aten/operators/shared.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::torch {
namespace {

enum class Transform { kForward, kInverse, kFromReal, kToReal };
/// What a result is divided by. The numbers are those of PyTorch's private operators.
enum class Divisor { kOne, kRootOfLength, kLength };

/// With a last axis of one part or two.
Value* signal_of(Builder& b, const Call& c) {
  const auto* complex = c.item(0).as<Complex>();
  return complex != nullptr ? c.memory().read(complex->parts) : b.unsqueeze(as_float(b, c.value(0)), {-1});
}

Item complex_of(const Call& c, Value* parts) { return Complex{c.memory().create(parts)}; }

Value* transform_axis(Builder& b, Value* x, Transform kind, int64_t axis, const Dim& length, Divisor divisor) {
  Value* y = kind == Transform::kFromReal ? half_spectrum(b, x, axis, length)
             : kind == Transform::kToReal ? from_half_spectrum(b, x, axis, length)
                                          : fourier(b, x, axis, length, kind == Transform::kInverse);
  const bool is_divided = kind == Transform::kInverse || kind == Transform::kToReal;
  const double power = (is_divided ? 1 : 0) - (0.5 * static_cast<int>(divisor));
  return power == 0 ? y
                    : b.mul(y, b.cast(b.binary(op::BinaryFn::kPow, b.size(length, DType::kF64), power), y->dtype()));
}

/// Along each of the axes, of which the last is the one that is halved. A length of -1 is the signal's own.
Result transform(Builder& b, const Call& c, Transform kind, Ints axes, Shape lengths, Divisor divisor) {
  Value* x = signal_of(b, c);
  if (lengths.empty()) lengths.assign(axes.size(), -1);
  if (axes.empty() || lengths.size() != axes.size()) throw invalid("the sizes and the axes differ in length");
  const size_t last = axes.size() - 1;
  for (size_t step = 0; step <= last; ++step) {
    const size_t i = kind == Transform::kToReal ? step : last - step;
    const int64_t axis = normalize_axis(axes[i], x->rank() - 1);
    const bool is_inverse = kind == Transform::kInverse || kind == Transform::kToReal;
    const Transform own = i == last ? kind : is_inverse ? Transform::kInverse : Transform::kForward;
    const Dim natural = own == Transform::kToReal ? (x->size(axis) - 1) * 2 : x->size(axis);
    x = transform_axis(b, x, own, axis, lengths[i] == -1 ? natural : lengths[i], divisor);
  }
  return kind == Transform::kToReal ? Result(b.squeeze(x, {-1})) : complex_of(c, x);
}

template <Transform Kind>
Result fft(Builder& b, const Call& c) {
  using enum Divisor;
  const bool is_inverse = Kind == Transform::kInverse || Kind == Transform::kToReal;
  Divisor divisor = is_inverse ? kLength : kOne;
  if (c.has("norm")) {
    divisor = c.choice<Divisor>(
        "norm", {{"backward", divisor}, {"ortho", kRootOfLength}, {"forward", is_inverse ? kOne : kLength}});
  }
  const Shape lengths = c.sizes(1);
  const int64_t count = lengths.empty() ? signal_of(b, c)->rank() - 1 : std::ssize(lengths);
  return transform(b, c, Kind, c.has("dim") ? c.integers("dim") : iota(-count, 0), lengths, divisor);
}

Divisor numbered_divisor(const Call& c) {
  const int64_t number = c.integer("normalization");
  if (number < 0 || number > static_cast<int>(Divisor::kLength)) throw invalid("there is no normalization {}", number);
  return static_cast<Divisor>(number);
}

Result real_to_complex(Builder& b, const Call& c) {
  return transform(b, c, c.flag("onesided") ? Transform::kFromReal : Transform::kForward, c.integers("dim"), {},
                   numbered_divisor(c));
}

Result complex_to_complex(Builder& b, const Call& c) {
  return transform(b, c, c.flag("forward") ? Transform::kForward : Transform::kInverse, c.integers("dim"), {},
                   numbered_divisor(c));
}

Result complex_to_real(Builder& b, const Call& c) {
  const Ints axes = c.integers("dim");
  Shape lengths(axes.size(), -1);
  if (!lengths.empty()) lengths.back() = c.size("last_dim_size");
  return transform(b, c, Transform::kToReal, axes, lengths, numbered_divisor(c));
}

template <int Direction>
Result shift_spectrum(Builder& b, const Call& c) {
  const Value* x = signal_of(b, c);
  const Ints axes = reduced_axes(c, x->rank() - 1);
  Shape shifts;
  for (const int64_t axis : axes) shifts.push_back(floor_div(x->size(axis), 2) * Direction);
  return c.apply("aten::roll", {c.item(0), size_list(shifts), size_list(to_shape(axes))});
}

template <bool Half>
Result frequencies(Builder& b, const Call& c) {
  const Dim count = c.size("n");
  Value* steps = b.iota(Half ? floor_div(count, 2) + 1 : count);
  if (!Half) steps = b.select(b.less(steps, b.size(ceil_div(count, 2))), steps, b.sub(steps, b.size(count)));
  Value* span = b.mul(b.size(count, DType::kF64), c.operand("d", DType::kF64));
  return b.cast(b.div(b.cast(steps, DType::kF64), span), c.dtype_or(DType::kF32));
}

// ---- Frames ----

struct Framing {
  Dim length;
  Dim step;
  Value* window;  ///< [length, 1]
  Divisor divisor;

  Framing(Builder& b, const Call& c, DType dtype, Divisor unnormalized)
      : length(c.size("n_fft")),
        step(c.has("hop_length") ? c.size("hop_length") : floor_div(length, 4)),
        divisor(c.flag("normalized") ? Divisor::kRootOfLength : unnormalized) {
    Value* weights = c.has("window") ? c.operand("window", dtype)
                                     : b.full(dtype, {c.has("win_length") ? c.size("win_length") : length}, 1);
    const Dim margin = length - weights->size(0);
    window = b.unsqueeze(pad_axis(b, weights, 0, floor_div(margin, 2), ceil_div(margin, 2)), {1});
  }
};

Result stft(Builder& b, const Call& c) {
  if (c.flag("align_to_window")) throw unsupported("align_to_window is not supported");
  Value* x = signal_of(b, c);
  const Shape batch = sizes_between(x, 0, x->rank() - 2);
  x = merge_axes(b, x, 0, x->rank() - 2);
  const Framing framing(b, c, x->dtype(), Divisor::kOne);
  if (c.flag("center")) {
    const Dim half = floor_div(framing.length, 2);
    x = b.apply(op::Pad{{0, half, 0}, {0, half, 0}, pad_mode(c, "pad_mode")}, {x});
  }
  const bool is_real = !c.item(0).is<Complex>();
  const Transform kind =
      (c.has("onesided") ? c.flag("onesided") : is_real) ? Transform::kFromReal : Transform::kForward;
  Value* pieces = b.mul(frames(b, x, framing.length, framing.step), framing.window);
  Value* y =
      split_axis(b, b.move_axis(transform_axis(b, pieces, kind, 2, framing.length, framing.divisor), 1, 2), 0, batch);
  return (c.has("return_complex") ? c.flag("return_complex") : !is_real) ? complex_of(c, y) : Result(y);
}

/// [B, frames, length, parts] -> [B, T, parts].
Value* add_overlaps(Builder& b, Value* pieces, const Dim& step) {
  const Dim count = pieces->size(1);
  const Dim spans = ceil_div(pieces->size(2), step);
  // Each frame is cut into blocks of one step, and its block k falls k blocks after its start.
  Value* blocks = split_axis(b, pad_axis(b, pieces, 2, 0, spans * step - pieces->size(2)), 2, {spans, step});
  blocks = pad_axis(b, b.move_axis(blocks, 2, 1), 2, 0, spans);
  // Rows that are one block shorter shear the matrix of blocks, by which that is done for all k at once.
  const Dim total = count + spans - 1;
  Value* sheared = split_axis(b, b.slice(merge_axes(b, blocks, 1, 3), 1, 0, spans * total), 1, {spans, total});
  Value* sums = merge_axes(b, b.reduce(op::ReduceFn::kSum, sheared, {1}, false), 1, 3);
  return b.slice(sums, 1, 0, (count - 1) * step + pieces->size(2));
}

Result inverse_stft(Builder& b, const Call& c) {
  if (c.flag("return_complex")) throw unsupported("return_complex is not supported");
  Value* x = c.item(0).is<Complex>() ? signal_of(b, c) : c.value(0);
  const Shape batch = sizes_between(x, 0, x->rank() - 3);
  x = b.move_axis(merge_axes(b, x, 0, x->rank() - 3), 1, 2);
  const Framing framing(b, c, x->dtype(), Divisor::kLength);
  Value* pieces = b.mul(transform_axis(b, x, Transform::kToReal, 2, framing.length, framing.divisor), framing.window);
  Value* energies = b.expand(b.mul(framing.window, framing.window), {1, x->size(1), framing.length, 1});
  Value* y = b.squeeze(b.div(add_overlaps(b, pieces, framing.step), add_overlaps(b, energies, framing.step)), {2});
  const Dim margin = c.flag("center") ? floor_div(framing.length, 2) : 0;
  const Dim after = c.has("length") ? c.size("length") + margin - y->size(1) : -margin;
  return split_axis(b, pad_axis(b, y, 1, -margin, after), 0, batch);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"fft_fft(Signal self, int[1]? n=None, int[1] dim=-1, str? norm=None)", fft<Transform::kForward>},
    {"fft_fft2(Signal self, int[1]? s=None, int[1] dim=[-2,-1], str? norm=None)", fft<Transform::kForward>},
    {"fft_fftn(Signal self, int[1]? s=None, int[1]? dim=None, str? norm=None)", fft<Transform::kForward>},
    {"fft_ifft(Signal self, int[1]? n=None, int[1] dim=-1, str? norm=None)", fft<Transform::kInverse>},
    {"fft_ifft2(Signal self, int[1]? s=None, int[1] dim=[-2,-1], str? norm=None)", fft<Transform::kInverse>},
    {"fft_ifftn(Signal self, int[1]? s=None, int[1]? dim=None, str? norm=None)", fft<Transform::kInverse>},
    {"fft_rfft(Signal self, int[1]? n=None, int[1] dim=-1, str? norm=None)", fft<Transform::kFromReal>},
    {"fft_rfft2(Signal self, int[1]? s=None, int[1] dim=[-2,-1], str? norm=None)", fft<Transform::kFromReal>},
    {"fft_rfftn(Signal self, int[1]? s=None, int[1]? dim=None, str? norm=None)", fft<Transform::kFromReal>},
    {"fft_irfft(Signal self, int[1]? n=None, int[1] dim=-1, str? norm=None)", fft<Transform::kToReal>},
    {"fft_irfft2(Signal self, int[1]? s=None, int[1] dim=[-2,-1], str? norm=None)", fft<Transform::kToReal>},
    {"fft_irfftn(Signal self, int[1]? s=None, int[1]? dim=None, str? norm=None)", fft<Transform::kToReal>},
    {"_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided)", real_to_complex},
    {"_fft_c2c(Complex self, int[] dim, int normalization, bool forward)", complex_to_complex},
    {"_fft_c2r(Complex self, int[] dim, int normalization, int last_dim_size)", complex_to_real},
    {"fft_fftshift(Signal self, int[1]? dim=None)", shift_spectrum<1>},
    {"fft_ifftshift(Signal self, int[1]? dim=None)", shift_spectrum<-1>},
    {"fft_fftfreq(int n, float d=1.0, Options)", frequencies<false>},
    {"fft_rfftfreq(int n, float d=1.0, Options)", frequencies<true>},
    {"stft(Signal self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
     "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None)",
     stft},
    {"stft(Signal self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, "
     "str pad_mode='reflect', bool normalized=False, bool? onesided=None, bool? return_complex=None, "
     "bool? align_to_window=None)",
     stft},
    {"istft(Signal self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, "
     "bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False)",
     inverse_stft},
});

}  // namespace

Operators signal_operators() { return kOperators; }

}  // namespace stretto::torch
