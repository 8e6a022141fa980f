// Resize. The nearest pixel is copied in one pass; a filter is separable, and is applied along one axis at a time.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/line_parts.h"
#include "backends/cpu/resize_tables.h"

namespace stretto::cpu {
namespace {

// From this many channels on, filtering along a row costs no more than filtering between rows.
constexpr int64_t kManyChannels = 8;

/// `FixedBytes` is the size of a pixel where that makes its copy one instruction; otherwise 0.
template <int64_t FixedBytes>
void pick_pixels(const std::byte* from, const int32_t* pixels, int64_t count, int64_t pixel_bytes, std::byte* to) {
  const int64_t bytes = FixedBytes > 0 ? FixedBytes : pixel_bytes;
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + (i * bytes), from + (pixels[i] * bytes), bytes);
}

auto picker_for(int64_t pixel_bytes) {
  switch (pixel_bytes) {
    case 1: return pick_pixels<1>;
    case 3: return pick_pixels<3>;
    case 4: return pick_pixels<4>;
    case 8: return pick_pixels<8>;
    case 12: return pick_pixels<12>;
    default: return pick_pixels<0>;
  }
}

class Resizer {
 public:
  Resizer(Isa isa, const Site& site, Scratch& scratch);

  void run(const Frame& frame) const {
    tables_.prepare(frame);
    const auto resized = std::ranges::count_if(order_, [&](int64_t axis) { return is_resized(frame, axis); });
    if (resized == 0) {
      std::memcpy(frame.outputs[0], frame.inputs[0], product(shape_) * element_size_);
    } else if (nearest_) {
      copy_nearest(frame);
    } else if (row_by_row_) {
      filter_rows(frame);
    } else {
      filter_axes(frame, resized);
    }
    tables_.fill_outside(frame);
  }

 private:
  bool is_resized(const Frame& frame, int64_t axis) const { return tables_.table(frame, axis).taps > 0; }
  void copy_nearest(const Frame& frame) const;
  void filter_rows(const Frame& frame) const;
  void filter_axes(const Frame& frame, int64_t passes) const;

  ResizeTables tables_;
  BlendFunction blend_;
  Ints shape_;
  Ints out_shape_;
  Ints strides_;
  int64_t element_size_;
  bool nearest_;
  Ints order_;  ///< Of the passes.
  bool row_by_row_;
  Scratch::Part<float> row_;
  std::array<Scratch::Part<float>, 2> between_passes_;
};

Resizer::Resizer(Isa isa, const Site& site, Scratch& scratch)
    : tables_(site, scratch),
      blend_(blend_kernels(isa).sum),
      shape_(site.inputs[0].shape()),
      out_shape_(site.outputs[0].shape()),
      strides_(dense_strides(shape_)),
      element_size_(size_of(site.inputs[0].dtype())),
      nearest_(site.as<op::Resize>().interpolation == op::Interpolation::kNearest),
      order_(tables_.axes()),
      row_by_row_(tables_.are_known() && order_.size() == 2 && order_[0] + 1 == order_[1] &&
                  strides_[order_[1]] >= kManyChannels) {
  if (nearest_) return;
  if (row_by_row_) {
    row_ = scratch.add(strides_[order_[0]], site.threads);
    return;
  }
  // Axes shrink first and grow last, and the innermost, which is the dearest, has its turn where the data is smallest.
  std::ranges::sort(order_, {}, [&](int64_t axis) {
    return out_shape_[axis] > shape_[axis] ? (2 * std::ssize(shape_)) - axis : axis;
  });
  Ints sizes = shape_;
  int64_t most = 0;
  for (size_t pass = 0; pass + 1 < order_.size(); ++pass) {
    sizes[order_[pass]] = out_shape_[order_[pass]];
    most = std::max(most, product(sizes));
  }
  between_passes_ = {scratch.add(most), scratch.add(order_.size() > 2 ? most : 0)};
}

void Resizer::copy_nearest(const Frame& frame) const {
  int64_t last = std::ssize(shape_) - 1;
  while (!is_resized(frame, last)) --last;
  const int32_t* pixels = tables_.table(frame, last).rows;
  const int64_t width = out_shape_[last];
  const int64_t pixel_bytes = strides_[last] * element_size_;
  const auto pick = picker_for(pixel_bytes);
  const auto source_of = [&](int64_t line) {
    int64_t offset = 0;
    for (int64_t axis = last; axis-- > 0; line /= out_shape_[axis]) {
      const TapTable table = tables_.table(frame, axis);
      const int64_t i = line % out_shape_[axis];
      offset += (table.taps > 0 ? table.rows[i] : i) * strides_[axis];
    }
    return frame.input<std::byte>(0) + (offset * element_size_);
  };
  const int64_t count = product(IntSpan(out_shape_).first(last + 1));
  frame.team.for_ranges(count, 1 + (pixel_bytes / 16), [&](int64_t begin, int64_t end, int /*thread*/) {
    const std::byte* whole_line_before = nullptr;
    for_each_part(begin, end, width, [&](int64_t line, int64_t first, int64_t length) {
      const std::byte* from = source_of(line);
      std::byte* to = frame.output<std::byte>() + (((line * width) + first) * pixel_bytes);
      if (from == whole_line_before) {
        std::memcpy(to, to - (width * pixel_bytes), length * pixel_bytes);
      } else {
        pick(from, pixels + first, length, pixel_bytes, to);
      }
      whole_line_before = first == 0 ? from : nullptr;
    });
  });
}

/// Both passes of a channels-last image at once, so that what lies between them is one row, in the cache.
void Resizer::filter_rows(const Frame& frame) const {
  const int64_t axis = order_[0];
  const TapTable down = tables_.table(frame, axis);
  const TapTable across = tables_.table(frame, axis + 1);
  const int64_t height = out_shape_[axis];
  const int64_t width = out_shape_[axis + 1];
  const int64_t channels = strides_[axis + 1];
  const int64_t cycles = ((down.taps * strides_[axis]) + (across.taps * width * channels)) / 4;
  frame.team.for_ranges(product(IntSpan(out_shape_).first(axis + 1)), cycles,
                        [&](int64_t begin, int64_t end, int thread) {
                          float* blended = row_.in(frame, thread);
                          for (int64_t row = begin; row < end; ++row) {
                            const float* image = frame.input(0) + (row / height * shape_[axis] * strides_[axis]);
                            blend_(down.from(row % height), 1, image, strides_[axis], blended);
                            blend_(across, width, blended, channels, frame.output() + (row * width * channels));
                          }
                        });
}

void Resizer::filter_axes(const Frame& frame, int64_t passes) const {
  const float* x = frame.input(0);
  int64_t done = 0;
  for (auto pass = order_.begin(); pass != order_.end(); ++pass) {
    const TapTable table = tables_.table(frame, *pass);
    if (table.taps == 0) continue;
    int64_t outer = 1;
    int64_t inner = 1;
    for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
      const int64_t size = std::find(order_.begin(), pass, axis) != pass ? out_shape_[axis] : shape_[axis];
      if (axis != *pass) (axis < *pass ? outer : inner) *= size;
    }
    const int64_t old_size = shape_[*pass];
    const int64_t new_size = out_shape_[*pass];
    float* out = ++done == passes ? frame.output() : between_passes_[1 - (done % 2)].in(frame);
    frame.team.for_ranges(outer * new_size, table.taps * (1 + (inner / 4)), [&](int64_t begin, int64_t end, int) {
      for_each_part(begin, end, new_size, [&](int64_t line, int64_t first, int64_t count) {
        blend_(table.from(first), count, x + (line * old_size * inner), inner,
               out + (((line * new_size) + first) * inner));
      });
    });
    x = out;
  }
}

}  // namespace

MaybeKernel lower(const op::Resize& op, const Node& node, Machine& machine) {
  const bool nearest = op.interpolation == op::Interpolation::kNearest;
  if (!nearest && !is_f32(node)) return std::nullopt;
  return Kernel{[nearest, isa = machine.isa](const Site& site) -> Call {
    Scratch scratch;
    const Resizer resizer(isa, site, scratch);
    return {nearest ? "resize_nearest" : "resize", [resizer](const Frame& frame) { resizer.run(frame); },
            scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
