// Suppression by class, with or without decoding. A box's fate depends only on better ones, so an image's candidates
// are taken from the best down, whatever their class, and the work stops once the image has all the rows it may keep.
// Those that are never reached are neither sorted nor decoded.
#include <algorithm>
#include <bit>
#include <functional>

#include "backends/cpu/detection_search.h"
#include "backends/cpu/kernels.h"
#include "base/interrupt.h"
#include "ir/detection_geometry.h"
#include "ir/scalar_math.h"

namespace stretto::cpu {
namespace {

enum Input { kBoxes, kScores, kNumbers, kPriors, kVariances };

using Corners = std::array<float, 4>;

// Boxes are fetched and decoded this many at a time.
constexpr int64_t kBatch = 32;
// The first round sorts this many candidates, and each later one four times as many as came before.
constexpr int64_t kFirstRound = 256;

/// A score, and below it the class and the box, such that the better candidate is the greater integer.
class Rank {
 public:
  Rank() = default;
  Rank(float score, int64_t index) {
    const uint32_t bits = score == 0 ? 0 : std::bit_cast<uint32_t>(score);
    key_ = (uint64_t{(bits & kSign) != 0 ? ~bits : bits | kSign} << 32) | ~static_cast<uint32_t>(index);
  }

  float score() const {
    const auto bits = static_cast<uint32_t>(key_ >> 32);
    return std::bit_cast<float>((bits & kSign) != 0 ? bits ^ kSign : ~bits);
  }
  /// class * boxes + box.
  int32_t index() const { return static_cast<int32_t>(~key_); }

  auto operator<=>(const Rank&) const = default;

 private:
  static constexpr uint32_t kSign = 1U << 31;

  uint64_t key_;
};

struct Row {
  Rank rank;
  int32_t label;
  Corners box;
};

struct ClassState {
  int32_t seen;
  int32_t rivals;
  float threshold;
};

/// What DetectionOutput adds to MulticlassNms.
struct Decoding {
  float pixel;
  PriorTable table;  ///< Of the heads, or else only the types of the inputs.
  bool has_heads;
};

class Detector {
 public:
  Detector(Isa isa, const op::MulticlassNms& op, std::optional<Decoding> decoding, const Site& site, Scratch& scratch)
      : loops_(&detection_loops(isa)),
        rule_(op.suppression),
        decoding_(std::move(decoding)),
        search_(isa, op.filter, site.inputs[kScores].shape(), scratch),
        by_region_(site.inputs[kScores].rank() == 2),
        only_falls_(is_greedy() || op.filter.threshold >= 0),
        images_(site.outputs[2].count()),
        output_rows_(site.outputs[0].shape()[0]),
        classes_(output_rows_ > 0 ? search_.classes() : 0),
        class_limit_(limited(search_.boxes(), rule_.class_limit)),
        image_limit_(limited(classes_ * class_limit_, rule_.image_limit)),
        rival_stride_(limited(class_limit_, is_greedy() ? image_limit_ : -1) + Rivals::kSlack),
        starts_(scratch.add<int64_t>(images_ + 1)),
        ranks_(scratch.add<Rank>(site.inputs[kScores].count())),
        rows_(scratch.add<Row>(by_region_ ? site.inputs[kScores].count() : output_rows_)),
        states_(scratch.add<ClassState>(classes_, workers(site))),
        rivals_(scratch.add(classes_ * Rivals::kFields * rival_stride_, workers(site))) {}

  void run(const Frame& frame) const {
    find_starts(frame);
    auto* counts = frame.output<int64_t>(2);
    if (output_rows_ == 0) return void(std::fill_n(counts, images_, 0));
    const std::span<const int32_t> found = search_.run(frame, frame.input(kScores));
    const int64_t cost = 50 * (1 + (std::ssize(found) / images_));
    frame.team.for_ranges(images_, cost, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) {
        Image image{frame, thread, i, {rows_of(frame, i), 0}};
        detect(image, rank(image, found));
        put_in_order(image.rows);
        counts[i] = std::ssize(image.rows);
      }
    });
    write_rows(frame);
  }

 private:
  /// The work on one image.
  struct Image {
    const Frame& frame;
    int thread;
    int64_t index;
    std::span<Row> rows;  ///< Once full, a heap with the worst on top.
  };

  static int64_t limited(int64_t count, int64_t limit) { return limit < 0 ? count : std::min(count, limit); }
  static bool is_better(const Row& a, const Row& b) { return a.rank > b.rank; }

  int workers(const Site& site) const { return images_ > 1 ? site.threads : 1; }
  bool is_greedy() const { return rule_.fn == op::SuppressionFn::kGreedy; }
  int32_t label_of(Rank rank) const { return rank.index() / static_cast<int32_t>(search_.boxes()); }
  int32_t box_of(Rank rank) const { return rank.index() % static_cast<int32_t>(search_.boxes()); }

  /// Where each image's scores begin.
  void find_starts(const Frame& frame) const {
    const auto* lengths = frame.input<int32_t>(kNumbers);
    if (by_region_) check_region_counts(std::span(lengths, images_), search_.boxes());
    int64_t* starts = starts_.in(frame);
    starts[0] = 0;
    for (int64_t i = 0; i < images_; ++i)
      starts[i + 1] = starts[i] + (classes_ * (by_region_ ? lengths[i] : search_.boxes()));
  }

  Row* rows_of(const Frame& frame, int64_t image) const {
    return rows_.in(frame) + (by_region_ ? starts_.in(frame)[image] : image * image_limit_);
  }

  /// The number by which the box goes outside.
  int64_t position_of(const Frame& frame, int64_t image, int64_t box) const {
    const int32_t* positions = by_region_ ? nullptr : frame.input<int32_t>(kNumbers);
    return positions != nullptr ? positions[(image * search_.boxes()) + box] : box;
  }

  std::span<Rank> rank(const Image& image, std::span<const int32_t> found) const {
    const int64_t* start = starts_.in(image.frame) + image.index;
    const std::span<const int32_t> own = between(found, start[0], start[1]);
    const std::span ranks(ranks_.in(image.frame) + (own.data() - found.data()), own.size());
    const float* scores = image.frame.input(kScores);
    std::ranges::transform(own, ranks.begin(), [&](int32_t offset) {
      const auto [label, box] = search_.place(by_region_ ? offset : offset - start[0]);
      return Rank(scores[offset], (label * search_.boxes()) + box);
    });
    return ranks;
  }

  void detect(Image& image, std::span<Rank> ranks) const {
    ClassState* states = states_.in(image.frame, image.thread);
    std::fill_n(states, classes_, ClassState{0, 0, rule_.threshold});
    auto sorted = ranks.begin();
    for (auto next = ranks.begin(); next != ranks.end();) {
      check_interrupt();
      if (next == sorted) {
        sorted += std::min<int64_t>(ranks.end() - next, std::max<int64_t>(kFirstRound, 4 * (next - ranks.begin())));
        std::nth_element(next, sorted, ranks.end(), std::greater<>());
        std::sort(next, sorted, std::greater<>());
      }
      std::array<Rank, kBatch> batch;
      size_t count = 0;
      for (; next != sorted && count < kBatch; ++next) {
        if (states[label_of(*next)].seen++ < class_limit_) batch[count++] = *next;
      }
      std::array<Corners, kBatch> boxes;
      fetch(image, std::span(batch).first(count), boxes.data());
      for (size_t i = 0; i < count; ++i) {
        if (only_falls_ && is_full(image) && batch[i] < image.rows[0].rank) return;
        consider(image, {batch[i], label_of(batch[i]), boxes[i]});
      }
    }
  }

  void fetch(const Image& image, std::span<const Rank> batch, Corners* boxes) const {
    const auto* given = image.frame.input<Corners>(kBoxes);
    std::ranges::transform(batch, boxes, [&](Rank rank) {
      return given[by_region_ ? (box_of(rank) * classes_) + label_of(rank)
                              : (image.index * search_.boxes()) + box_of(rank)];
    });
    if (decoding_ && !batch.empty()) decode(image, batch, boxes);
  }

  void decode(const Image& image, std::span<const Rank> batch, Corners* boxes) const {
    const PriorTable& table = decoding_->table;
    const auto source = [&](const Tensor& own, Input input) {
      return decoding_->has_heads ? reinterpret_cast<const Corners*>(own.bytes()) : image.frame.input<Corners>(input);
    };
    const Corners* all_priors = source(table.boxes, kPriors);
    const Corners* all_variances = table.variances ? source(table.variances, kVariances) : &kUnitVariances;
    const bool varied = table.variances.rank() == 2;
    std::array<Corners, kBatch> priors;
    std::array<Corners, kBatch> variances;
    for (size_t i = 0; i < batch.size(); ++i) {
      const int64_t at =
          scalar::checked_index(position_of(image.frame, image.index, box_of(batch[i])), table.boxes.shape()[0]);
      priors[i] = all_priors[at];
      variances[i] = all_variances[varied ? at : 0];
    }
    loops_->decode(std::ssize(batch), boxes->data(), {priors[0].data(), 4}, {variances[0].data(), 4}, decoding_->pixel,
                   boxes->data());
  }

  bool is_full(const Image& image) const { return std::ssize(image.rows) == image_limit_; }

  void consider(Image& image, const Row& row) const {
    const int64_t label = row.label;
    ClassState& state = states_.in(image.frame, image.thread)[label];
    const Rivals rivals{rivals_.in(image.frame, image.thread) + (label * Rivals::kFields * rival_stride_),
                        rival_stride_, state.rivals};
    const float pixel = pixel_size(rule_.normalized);
    const float* box = row.box.data();
    if (is_greedy()) {
      if (!loops_->survives(rivals, box, pixel, state.threshold)) return;
      if (rule_.eta < 1 && state.threshold > 0.5F) state.threshold *= rule_.eta;
      keep(image, row);
    } else {
      const Decay decay = rule_.fn == op::SuppressionFn::kLinear
                              ? loops_->decay_linearly(rivals, box, pixel)
                              : loops_->decay_by_gaussian(rivals, box, pixel, rule_.sigma);
      const float score = row.rank.score() * decay.factor;
      if (score > rule_.threshold) keep(image, {Rank(score, row.rank.index()), row.label, row.box});
      rivals.row(Rivals::kMostOverlap)[state.rivals] = decay.most_overlap;
    }
    for (int field = Rivals::kX1; field <= Rivals::kY2; ++field) rivals.row(field)[state.rivals] = box[field];
    rivals.row(Rivals::kArea)[state.rivals++] = box_area(box, pixel);
  }

  void keep(Image& image, const Row& row) const {
    if (!is_full(image)) {
      image.rows = {image.rows.data(), image.rows.size() + 1};
      image.rows.back() = row;
      if (is_full(image)) std::ranges::make_heap(image.rows, is_better);
    } else if (is_better(row, image.rows[0])) {
      std::ranges::pop_heap(image.rows, is_better);
      image.rows.back() = row;
      std::ranges::push_heap(image.rows, is_better);
    }
  }

  void put_in_order(std::span<Row> rows) const {
    std::ranges::sort(rows, [&](const Row& a, const Row& b) {
      const bool by_index = is_greedy() && (by_region_ || a.label != b.label);
      return by_index ? a.rank.index() < b.rank.index() : is_better(a, b);
    });
  }

  void write_rows(const Frame& frame) const {
    float* out = frame.output(0);
    auto* origins = frame.output<int64_t>(1);
    for (int64_t image = 0; image < images_; ++image) {
      for (const Row& row : std::span(rows_of(frame, image), frame.output<int64_t>(2)[image])) {
        *out++ = static_cast<float>(row.label);
        *out++ = row.rank.score();
        out = std::ranges::copy(row.box, out).out;
        *origins++ = image;
        *origins++ = position_of(frame, image, box_of(row.rank));
      }
    }
    std::fill(out, frame.output(0) + (6 * output_rows_), 0.0F);
    std::fill(origins, frame.output<int64_t>(1) + (2 * output_rows_), 0);
  }

  const DetectionLoops* loops_;
  op::Suppression rule_;
  std::optional<Decoding> decoding_;
  CandidateSearch search_;
  bool by_region_;
  bool only_falls_;  ///< No score is raised by its decay, as a negative one is.
  int64_t images_;
  int64_t output_rows_;
  int64_t classes_;
  int64_t class_limit_;
  int64_t image_limit_;
  int64_t rival_stride_;
  Scratch::Part<int64_t> starts_;
  Scratch::Part<Rank> ranks_;
  Scratch::Part<Row> rows_;
  Scratch::Part<ClassState> states_;
  Scratch::Part<float> rivals_;
};

Call plan(std::string_view name, Isa isa, const op::MulticlassNms& op, std::optional<Decoding> decoding,
          const Site& site) {
  Scratch scratch;
  const Detector detector(isa, op, std::move(decoding), site, scratch);
  return {name, [detector](const Frame& frame) { detector.run(frame); }, scratch.bytes()};
}

}  // namespace

MaybeKernel lower(const op::MulticlassNms& op, const Node& node, Machine& machine) {
  if (node.input(kBoxes)->size(2) != 4) return std::nullopt;
  return Kernel{[isa = machine.isa, op](const Site& site) { return plan("multiclass_nms", isa, op, {}, site); }};
}

MaybeKernel lower(const op::DetectionOutput& /*op*/, const Node& /*node*/, Machine& machine) {
  return Kernel{[isa = machine.isa](const Site& site) {
    const auto& op = site.as<op::DetectionOutput>();
    const bool has_heads = !op.heads.empty();
    PriorTable table =
        has_heads ? make_priors(op.heads)
                  : PriorTable{site.inputs[kPriors], site.has_input(kVariances) ? site.inputs[kVariances] : Tensor()};
    return plan("detection_output", isa, {op.filter, op.suppression},
                Decoding{pixel_size(op.normalized), std::move(table), has_heads}, site);
  }};
}

}  // namespace stretto::cpu
