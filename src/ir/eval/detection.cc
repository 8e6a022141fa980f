// Priors, box decoding and suppression by class.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/error.h"
#include "base/interrupt.h"
#include "ir/detection_geometry.h"
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"
#include "ir/scalar_math.h"

namespace stretto::eval {
namespace {

using Floats = std::vector<float>;

/// Appends the box that each of three runs of four numbers make.
void decode(const float* delta, const float* prior, const float* variance, bool normalized, Floats& boxes) {
  const double pixel = pixel_size(normalized);
  for (int corner = 0; corner < 4; ++corner) {
    const int axis = corner % 2;
    const double size = double{prior[axis + 2]} - prior[axis] + pixel;
    const double center = prior[axis] + (size / 2) + (double{delta[axis]} * variance[axis] * size);
    const double half = std::exp(double{delta[axis + 2]} * variance[axis + 2]) * size / 2;
    boxes.push_back(static_cast<float>(corner < 2 ? center - half : center + half - pixel));
  }
}

/// Scores of either rank and layout. With two axes, all boxes belong to image 0.
class Scores {
 public:
  Scores(const Tensor& tensor, const op::ScoreFilter& filter)
      : values_(tensor.to_vector<float>()),
        filter_(filter),
        classes_last_(filter.classes_last || tensor.rank() == 2),
        classes_(tensor.shape().end()[classes_last_ ? -1 : -2]),
        boxes_(tensor.shape().end()[classes_last_ ? -2 : -1]) {}

  int64_t classes() const { return values_.empty() ? 0 : classes_; }
  int64_t boxes() const { return boxes_; }

  float at(int64_t image, int64_t label, int64_t box) const {
    return values_[(image * classes_ * boxes_) + (classes_last_ ? (box * classes_) + label : (label * boxes_) + box)];
  }
  bool passes(int64_t image, int64_t label, int64_t box) const {
    return label != filter_.background && at(image, label, box) > filter_.threshold;
  }

 private:
  Floats values_;
  op::ScoreFilter filter_;
  bool classes_last_;
  int64_t classes_;
  int64_t boxes_;
};

struct Candidate {
  float score;
  int64_t label;
  int64_t box;
  std::span<const float> corners;
};

using Candidates = std::vector<Candidate>;

void keep_best(Candidates& all, int64_t limit) {
  std::ranges::sort(all, {}, [](const Candidate& c) { return std::tuple(-c.score, c.label, c.box); });
  if (limit >= 0 && limit < std::ssize(all)) all.resize(limit);
}

float overlap(const Candidate& a, const Candidate& b, const op::Suppression& rule) {
  return a.corners.size() == 4 ? box_overlap(a.corners.data(), b.corners.data(), pixel_size(rule.normalized))
                               : polygon_overlap(a.corners, b.corners);
}

Candidates suppress_greedily(const Candidates& ranked, const op::Suppression& rule) {
  Candidates kept;
  float threshold = rule.threshold;
  for (const Candidate& next : ranked) {
    check_interrupt();
    if (!std::ranges::all_of(kept, [&](const Candidate& c) { return overlap(next, c, rule) <= threshold; })) continue;
    kept.push_back(next);
    if (rule.eta < 1 && threshold > 0.5F) threshold *= rule.eta;
  }
  return kept;
}

Candidates suppress_by_matrix(const Candidates& ranked, const op::Suppression& rule) {
  Candidates kept;
  Floats most(ranked.size(), 0);
  for (size_t i = 0; i < ranked.size(); ++i) {
    check_interrupt();
    float decay = 1;
    for (size_t j = 0; j < i; ++j) {
      const float ratio = overlap(ranked[i], ranked[j], rule);
      most[i] = std::max(most[i], ratio);
      decay = std::min(decay, rule.fn == op::SuppressionFn::kLinear
                                  ? (1 - ratio) / (1 - most[j])
                                  : std::exp(((most[j] * most[j]) - (ratio * ratio)) * rule.sigma));
    }
    Candidate decayed = ranked[i];
    decayed.score *= decay;
    if (decayed.score > rule.threshold) kept.push_back(decayed);
  }
  return kept;
}

class Detector {
 public:
  Detector(const op::MulticlassNms& op, Tensors in)
      : rule_(op.suppression),
        corners_(in[0].to_vector<float>()),
        width_(in[0].shape()[2]),
        scores_(in[1], op.filter),
        by_region_(in[1].rank() == 2),
        numbers_(optional_values<int64_t>(in, 2)) {}

  void run(Tensors out) const {
    if (by_region_) check_region_counts(numbers_, scores_.boxes());
    Floats rows;
    Ints origins;
    Ints counts;
    for (int64_t image = 0, first = 0; image < out[2].count(); ++image) {
      const Candidates kept =
          by_region_ ? detect(0, first, first + numbers_[image]) : detect(image, 0, scores_.boxes());
      first += by_region_ ? numbers_[image] : 0;
      for (const Candidate& c : kept) {
        rows.insert(rows.end(), {static_cast<float>(c.label), c.score});
        rows.insert(rows.end(), c.corners.begin(), c.corners.end());
        const bool renumbered = !by_region_ && !numbers_.empty();
        origins.insert(origins.end(), {image, renumbered ? numbers_[(image * scores_.boxes()) + c.box] : c.box});
      }
      counts.push_back(std::ssize(kept));
    }
    rows.resize(out[0].count());
    origins.resize(out[1].count());
    out[0].assign(rows);
    out[1].assign(origins);
    out[2].assign(counts);
  }

 private:
  std::span<const float> corners(int64_t image, int64_t label, int64_t box) const {
    const int64_t index = by_region_ ? (box * scores_.classes()) + label : (image * scores_.boxes()) + box;
    return std::span(corners_).subspan(index * width_, width_);
  }

  Candidates detect(int64_t image, int64_t first, int64_t last) const {
    const bool greedy = rule_.fn == op::SuppressionFn::kGreedy;
    Candidates all;
    for (int64_t label = 0; label < scores_.classes(); ++label) {
      check_interrupt();
      Candidates ranked;
      for (int64_t box = first; box < last; ++box) {
        if (!scores_.passes(image, label, box)) continue;
        ranked.push_back({scores_.at(image, label, box), label, box, corners(image, label, box)});
      }
      keep_best(ranked, rule_.class_limit);
      const Candidates kept = greedy ? suppress_greedily(ranked, rule_) : suppress_by_matrix(ranked, rule_);
      all.insert(all.end(), kept.begin(), kept.end());
    }
    keep_best(all, rule_.image_limit);
    if (greedy) {
      std::ranges::stable_sort(all, {}, [&](const Candidate& c) { return std::pair(c.label, by_region_ ? c.box : 0); });
    }
    return all;
  }

  op::Suppression rule_;
  Floats corners_;
  int64_t width_;
  Scores scores_;
  bool by_region_;
  Ints numbers_;  ///< The positions, or the lengths.
};

Floats variances_or_ones(const Tensor& variances) { return variances ? variances.to_vector<float>() : Floats(4, 1); }

Tensor optional_tensor(Tensors in, size_t index) { return index < in.size() ? in[index] : Tensor(); }

}  // namespace

void run(const op::PriorBoxes& op, Tensors /*in*/, Tensors out) {
  const PriorTable table = make_priors({&op, 1});
  copy_bytes(table.boxes, out[0]);
  copy_bytes(table.variances, out[1]);
}

void run(const op::DecodeBoxes& op, Tensors in, Tensors out) {
  const Tensor given = optional_tensor(in, 2);
  const Floats deltas = in[0].to_vector<float>();
  const Floats priors = in[1].to_vector<float>();
  const Floats variances = variances_or_ones(given);
  const Ints prior_strides = broadcast_strides(in[1].shape(), 3);
  const Ints variance_strides = broadcast_strides(given ? given.shape() : Ints{4}, 3);
  Floats boxes;
  for_each_position(IntSpan(in[0].shape()).first(2), [&](const Ints& at) {
    decode(&deltas[boxes.size()], &priors[dot(at, prior_strides)], &variances[dot(at, variance_strides)], op.normalized,
           boxes);
  });
  out[0].assign(boxes);
}

void run(const op::MulticlassNms& op, Tensors in, Tensors out) { Detector(op, in).run(out); }

void run(const op::DetectionOutput& op, Tensors in, Tensors out) {
  const PriorTable table = op.heads.empty() ? PriorTable{in[3], optional_tensor(in, 4)} : make_priors(op.heads);
  const Floats deltas = in[0].to_vector<float>();
  const Floats priors = table.boxes.to_vector<float>();
  const Floats variances = variances_or_ones(table.variances);
  const Ints positions = optional_values<int64_t>(in, 2);
  Floats boxes;
  for (int64_t i = 0; i < in[0].count() / 4; ++i) {
    const int64_t position = positions.empty() ? i % in[0].shape()[1] : positions[i];
    const int64_t at = 4 * scalar::checked_index(position, table.boxes.shape()[0]);
    decode(&deltas[4 * i], &priors[at], &variances[variances.size() > 4 ? at : 0], op.normalized, boxes);
  }
  const std::vector operands{Tensor::of(DType::kF32, in[0].shape(), boxes), in[1], optional_tensor(in, 2)};
  Detector({op.filter, op.suppression}, operands).run(out);
}

void run(const op::FindCandidates& op, Tensors in, Tensors out) {
  const Scores scores(in[0], op.filter);
  const Ints labels = iota(0, scores.classes());
  Ints positions;
  Ints counts;
  for (int64_t image = 0; image < out[1].count(); ++image) {
    Ints boxes = iota(0, scores.boxes());
    const auto others = std::ranges::stable_partition(boxes, [&](int64_t box) {
      return std::ranges::any_of(labels, [&](int64_t label) { return scores.passes(image, label, box); });
    });
    counts.push_back(others.begin() - boxes.begin());
    positions.insert(positions.end(), boxes.begin(), boxes.end());
  }
  out[0].assign(positions);
  out[1].assign(counts);
}

}  // namespace stretto::eval
