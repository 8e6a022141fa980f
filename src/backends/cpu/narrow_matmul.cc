// Matrix products of float32 rows and integer weights, which stay 8 or 4 bits wide until a kernel reads them.
#include <algorithm>
#include <cstring>

#include "backends/cpu/gemm.h"
#include "backends/cpu/kernels.h"

namespace stretto::cpu {
namespace {

/// A constant that broadcasts to the weights or their blocks, indexed as if they were [depth, columns].
template <typename T>
class Table {
 public:
  Table(const Tensor& tensor, bool transposed) : tensor_(tensor) {
    const Ints strides = broadcast_strides(tensor.shape(), std::max<int64_t>(tensor.rank(), 2));
    steps_ = {strides.end()[transposed ? -1 : -2], strides.end()[transposed ? -2 : -1]};
  }

  const Tensor& tensor() const { return tensor_; }
  bool varies_by_row() const { return steps_.row != 0; }
  std::span<const std::byte> bytes() const { return {tensor_.bytes(), static_cast<size_t>(tensor_.byte_size())}; }

  std::string digest() const {
    const std::string_view content(reinterpret_cast<const char*>(bytes().data()), bytes().size());
    return fmt::format("{}{:x}", to_string(tensor_.shape()), std::hash<std::string_view>()(content));
  }

  T at(int64_t row, int64_t column) const {
    T value;
    std::memcpy(&value, tensor_.bytes() + (((row * steps_.row) + (column * steps_.column)) * sizeof(T)), sizeof(T));
    return value;
  }

 private:
  Tensor tensor_;
  Steps steps_{};
};

/// The weights of a node, and how they are packed: each integer less a centre, which its zero point moves by too.
class IntegerWeights {
 public:
  IntegerWeights(const op::Quantized& op, const Tensor& values, const Tensor& scales, const Tensor& zeros)
      : transposed_(std::get<op::MatMul>(op.op).transpose_b),
        depth_(values.shape().end()[transposed_ ? -1 : -2]),
        columns_(values.shape().end()[transposed_ ? -2 : -1]),
        flip_(values.dtype() == DType::kI8 ? 0x80 : 0),
        values_(values, transposed_),
        scales_(scales, transposed_),
        zeros_(zeros, transposed_) {
    if (scales_.varies_by_row() || zeros_.varies_by_row()) format_.block = std::max<int64_t>(op.block, 1);
    choose_format();
    // Layers may share their integers and nothing else.
    layout_ = fmt::format("{} {} {} {} {}", transposed_, flip_, format_.block, scales_.digest(), zeros_.digest());
  }

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  const PanelFormat& format() const { return format_; }

  const float* packed(Isa isa, WeightCache& cache, int threads) const {
    const Panels panels(isa, depth_, columns_, format_);
    const auto pack = [&](const float* /*from*/, float* to, Team& team) {
      panels.for_each(team, 1, [&](int64_t /*matrix*/, int64_t panel) {
        pack_panel(panels.place(panel), reinterpret_cast<std::byte*>(to + panels.place(panel).offset));
      });
    };
    return cache.get(values_.tensor(), {panels.name(layout_), panels.floats(), pack}, threads);
  }

 private:
  /// int8 is read as if it were uint8 with 128 added, which keeps every difference.
  int level(uint8_t byte) const { return byte ^ flip_; }

  /// The least and the greatest level, or any two that are more than `widest` apart.
  std::pair<int, int> range_of(std::span<const std::byte> bytes, int widest) const {
    constexpr size_t kChunk = 256;  // Fixed, so that the compiler vectorises the loop.
    uint8_t low = 255;
    uint8_t high = 0;
    const auto include = [&](std::byte byte) {
      low = std::min<uint8_t>(low, level(std::to_integer<uint8_t>(byte)));
      high = std::max<uint8_t>(high, level(std::to_integer<uint8_t>(byte)));
    };
    for (; bytes.size() >= kChunk && high - low <= widest; bytes = bytes.subspan(kChunk)) {
      for (size_t i = 0; i < kChunk; ++i) include(bytes[i]);
    }
    if (high - low <= widest) std::ranges::for_each(bytes, include);
    return {low, high};
  }

  void choose_format() {
    const auto [low, high] = range_of(values_.bytes(), 15);
    const auto [zero, other_zero] = range_of(zeros_.bytes(), 0);
    const bool nibbles = high - low <= 15 && (format_.block == PanelFormat::kOneBlock || format_.block % 2 == 0);
    format_.storage = nibbles ? Storage::kInt4 : Storage::kInt8;
    // A zero point that all share is the best centre, as it then costs nothing.
    centre_ = nibbles ? std::min(std::max(zero, high - 7), low + 8) : 128;
    format_.zero_points = zero != centre_ || other_zero != centre_;
  }

  void pack_panel(const Panels::Place& place, std::byte* to) const {
    std::fill_n(to, format_.bytes_before(depth_) * place.width, std::byte{0});
    for (int64_t block = 0; block < ceil_div(depth_, format_.block); ++block) {
      const int64_t first = block * format_.block;
      std::byte* header = to + (format_.bytes_before(first) * place.width);
      pack_header(place, block, header);
      pack_rows(place, first, std::min(format_.block, depth_ - first), header + (format_.header_bytes() * place.width));
    }
  }

  void pack_header(const Panels::Place& place, int64_t block, std::byte* to) const {
    const auto put = [&](int64_t index, float value) {
      std::memcpy(to + (index * sizeof(float)), &value, sizeof(float));
    };
    for (int64_t i = 0; i < place.columns; ++i) {
      const int64_t column = place.first_column + i;
      put(i, scales_.at(block, column));
      if (format_.zero_points) put(place.width + i, static_cast<float>(level(zeros_.at(block, column)) - centre_));
    }
  }

  void pack_rows(const Panels::Place& place, int64_t first, int64_t rows, std::byte* to) const {
    const int64_t bits = format_.bits();
    const int mask = (1 << bits) - 1;
    // Locals, as the compiler must assume that a store of a byte changes any member.
    const Table<uint8_t> values = values_;
    const int flip = flip_;
    const int centre = centre_;
    const auto [first_column, columns, width, offset] = place;
    for (int64_t row = 0; row < rows; ++row) {
      std::byte* out = to + (row * bits / 8 * width);
      const int64_t shift = row * bits % 8;
      for (int64_t i = 0; i < columns; ++i) {
        out[i] |=
            static_cast<std::byte>((((values.at(first + row, first_column + i) ^ flip) - centre) & mask) << shift);
      }
    }
  }

  bool transposed_;
  int64_t depth_;
  int64_t columns_;
  int flip_;
  Table<uint8_t> values_;
  Table<float> scales_;
  Table<uint8_t> zeros_;
  std::string layout_;
  PanelFormat format_;
  int centre_ = 0;
};

Call plan(Isa isa, WeightCache& cache, const IntegerWeights& weights, const Site& site) {
  const auto& op = site.as<op::Quantized>();
  const int64_t columns = weights.columns();
  const Gemm gemm(
      isa, GemmShape::plain(site.outputs[0].count() / columns, weights.depth(), weights.depth(), columns, columns),
      std::get<op::MatMul>(op.op).activation, site.threads, weights.format());
  const auto run = [=, operands = op.operands, packed = weights.packed(isa, cache, site.threads)](const Frame& frame) {
    const auto addend = [&](ProductInput input) { return input < operands ? frame.input(input) : nullptr; };
    gemm.run(frame.team, [&](int64_t /*index*/) {
      return GemmOperands{frame.input(kData), packed, frame.output(), addend(kBias), addend(kResidual)};
    });
  };
  return {weights.format().storage == Storage::kInt4 ? "matmul_int4_weights" : "matmul_int8_weights", run};
}

}  // namespace

MaybeKernel lower_weight_only(const Node& node, Machine& machine) {
  const op::Quantized& op = *node.as<op::Quantized>();
  if (op.to != DType::kF32) return std::nullopt;
  for (int64_t i = 0; i < op.operands; ++i) {
    if ((node.input(op.scale_of(i)) != nullptr) != (i == kWeights)) return std::nullopt;
  }
  const Ints packed{kWeights, static_cast<int64_t>(op.scale_of(kWeights)), static_cast<int64_t>(op.zero_of(kWeights))};
  const auto is_variable = [&](int64_t i) { return node.input(i) != nullptr && node.input(i)->constant() == nullptr; };
  if (std::ranges::any_of(packed, is_variable)) return std::nullopt;
  const Tensor& values = *node.input(kWeights)->constant();
  if (product(IntSpan(values.shape()).first(values.rank() - 2)) != 1) return std::nullopt;

  static const Tensor kZero = Tensor::zeros(DType::kU8, {});
  const Value* zeros = node.input(op.zero_of(kWeights));
  const IntegerWeights weights(op, values, *node.input(op.scale_of(kWeights))->constant(),
                               zeros != nullptr ? *zeros->constant() : kZero);
  return Kernel{[weights, &machine](const Site& site) { return plan(machine.isa, machine.weights, weights, site); },
                packed};
}

}  // namespace stretto::cpu
