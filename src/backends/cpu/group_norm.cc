// Group and instance normalisation of channels-last images: moments by block and channel, merged by group.
#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/moments.h"

namespace stretto::cpu {
namespace {

// Pixels of fewer channels than this are laid side by side, to fill the vectors.
constexpr int64_t kMinRowFloats = 32;
// Enough rows to make the merging cheap, and few enough that a block is still in the cache for its second pass.
constexpr int64_t kBlockRows = 128;

class GroupNormalizer {
 public:
  GroupNormalizer(Isa isa, const Site& site, Scratch& scratch)
      : kernels_(&moment_kernels(isa)),
        op_(site.as<op::GroupNorm>()),
        images_(site.inputs[0].shape().front()),
        channels_(site.inputs[0].shape().back()),
        image_floats_(site.inputs[0].count() / images_),
        width_(std::min(image_floats_, round_up(kMinRowFloats, channels_))),
        blocks_(ceil_div(image_floats_ / width_, kBlockRows) + (image_floats_ % width_ > 0 ? 1 : 0)),
        means_(scratch.add(images_ * blocks_ * width_)),
        squares_(scratch.add(images_ * blocks_ * width_)),
        affines_(scratch.add(images_ * 3 * width_)) {}

  void run(const Frame& frame) const {
    for_each_block(frame, [&](int64_t index, int64_t at, const Block& block) {
      kernels_->measure(frame.input(0) + at, block.rows, block.columns, means_.in(frame) + (index * width_),
                        squares_.in(frame) + (index * width_));
    });
    frame.team.for_ranges(images_ * op_.groups, 50 + (8 * blocks_ * width_ / op_.groups),
                          [&](int64_t begin, int64_t end, int) {
                            for (int64_t i = begin; i < end; ++i) merge(frame, i / op_.groups, i % op_.groups);
                          });
    for_each_block(frame, [&](int64_t index, int64_t at, const Block& block) {
      kernels_->normalize(frame.input(0) + at, block.rows, block.columns, affine_of(frame, index / blocks_),
                          frame.output() + at);
    });
  }

 private:
  struct Block {
    int64_t first_row;
    int64_t rows;
    int64_t columns;
  };

  /// The pixels that do not fill a last row are a block of their own.
  Block block_of(int64_t index) const {
    const int64_t whole_rows = image_floats_ / width_;
    const int64_t first = index * kBlockRows;
    if (first >= whole_rows) return {whole_rows, 1, image_floats_ % width_};
    return {first, std::min(kBlockRows, whole_rows - first), width_};
  }

  template <typename Body>
  void for_each_block(const Frame& frame, const Body& body) const {
    frame.team.for_ranges(images_ * blocks_, image_floats_ / blocks_ / 3,
                          [&](int64_t begin, int64_t end, int /*thread*/) {
                            for (int64_t index = begin; index < end; ++index) {
                              const Block block = block_of(index % blocks_);
                              body(index, (index / blocks_ * image_floats_) + (block.first_row * width_), block);
                            }
                          });
  }

  ColumnAffine affine_of(const Frame& frame, int64_t image) const {
    float* first = affines_.in(frame) + (image * 3 * width_);
    return {first, first + width_, first + (2 * width_)};
  }

  void merge(const Frame& frame, int64_t image, int64_t group) const {
    const int64_t size = channels_ / op_.groups;
    const auto for_each_column = [&](int64_t columns, const auto& visit) {
      for (int64_t pixel = 0; pixel < columns; pixel += channels_) {
        for (int64_t channel = group * size; channel < (group + 1) * size; ++channel) visit(pixel + channel, channel);
      }
    };
    // Sums of distances from one column's mean, in double precision, do not cancel.
    const double origin = means_.in(frame)[(image * blocks_ * width_) + (group * size)];
    double sum = 0;
    double squares = 0;
    for (int64_t index = 0; index < blocks_; ++index) {
      const Block block = block_of(index);
      const int64_t at = ((image * blocks_) + index) * width_;
      for_each_column(block.columns, [&](int64_t column, int64_t /*channel*/) {
        const double distance = means_.in(frame)[at + column] - origin;
        sum += distance * static_cast<double>(block.rows);
        squares += squares_.in(frame)[at + column] + (distance * distance * static_cast<double>(block.rows));
      });
    }
    const double count = static_cast<double>(image_floats_) / static_cast<double>(op_.groups);
    const double shift = sum / count;
    const double factor = 1 / std::sqrt(std::max((squares / count) - (shift * shift), 0.0) + op_.epsilon);
    const ColumnAffine affine = affine_of(frame, image);
    for_each_column(width_, [&](int64_t column, int64_t channel) {
      affine.means[column] = static_cast<float>(origin + shift);
      affine.factors[column] =
          static_cast<float>(frame.input(1) != nullptr ? factor * frame.input(1)[channel] : factor);
      affine.biases[column] = frame.input(2) != nullptr ? frame.input(2)[channel] : 0;
    });
  }

  const MomentKernels* kernels_;
  op::GroupNorm op_;
  int64_t images_;
  int64_t channels_;
  int64_t image_floats_;
  int64_t width_;   ///< Of a row: whole pixels.
  int64_t blocks_;  ///< In each image.
  Scratch::Part<float> means_;
  Scratch::Part<float> squares_;
  Scratch::Part<float> affines_;
};

}  // namespace

MaybeKernel lower(const op::GroupNorm& /*op*/, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  return Kernel{[isa = machine.isa](const Site& site) -> Call {
    Scratch scratch;
    const GroupNormalizer normalizer(isa, site, scratch);
    return {"group_norm", [normalizer](const Frame& frame) { normalizer.run(frame); }, scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
