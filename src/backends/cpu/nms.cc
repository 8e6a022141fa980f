// Non-maximum suppression. Each class of each image is a task, which ranks no more boxes than it is likely to need.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels.h"
#include "backends/cpu/ranking.h"
#include "backends/cpu/simd/overlaps.h"
#include "base/interrupt.h"

namespace stretto::cpu {
namespace {

enum Input { kBoxes, kScores, kOverlapThreshold, kScoreThreshold, kSigma };

constexpr int32_t kNanKey = std::numeric_limits<int32_t>::max();
// Each round ranks this many times more boxes than the one before.
constexpr int64_t kGrowth = 8;

/// A box that soft suppression has yet to take or drop.
struct Pending {
  float score;
  int32_t position;
  int32_t decayed_by;  ///< How many of the taken boxes the score allows for.

  bool operator<(const Pending& other) const {
    return score < other.score || (score == other.score && position > other.position);
  }
};

/// The work on one class of one image.
struct Task {
  const Frame& frame;
  int thread;
  const float* corners;
  const float* scores;
  int32_t least_key;
  BoxList taken;
  int32_t* taken_positions;
  float* taken_scores;

  Box box(int64_t position) const { return Box::from_corners(corners + (4 * position)); }

  void take(const Box& chosen, int32_t position, float score) {
    taken_positions[taken.count] = position;
    taken_scores[taken.count] = score;
    taken.push_back(chosen);
  }
};

class Suppressor {
 public:
  Suppressor(Isa isa, const Site& site, Scratch& scratch)
      : ordering_(&ordering_kernels(isa)),
        overlaps_(&overlap_kernels(isa)),
        classes_(site.inputs[kScores].shape()[1]),
        boxes_(site.inputs[kScores].shape()[2]),
        limit_(std::min(boxes_, site.as<op::Nms>().limit.value())),
        tasks_(limit_ > 0 ? site.outputs[1].count() / limit_ : 0),
        ranking_(isa, boxes_, site.threads, scratch),
        taken_(scratch.add(BoxList::kFields * (limit_ + BoxList::kSlack), site.threads)),
        pending_(scratch.add<Pending>(site.has_input(kSigma) ? boxes_ : 0, site.threads)),
        positions_(scratch.add<int32_t>(tasks_ * limit_)),
        counts_(scratch.add<int64_t>(tasks_)) {}

  void run(const Frame& frame) const {
    const float sigma = frame.input(kSigma) != nullptr ? *frame.input(kSigma) : 0;
    const int32_t least_key = least_key_above(frame.input(kScoreThreshold));
    frame.team.for_ranges(tasks_, 1000 + boxes_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) {
        Task task{frame,
                  thread,
                  frame.input(kBoxes) + (i / classes_ * boxes_ * 4),
                  frame.input(kScores) + (i * boxes_),
                  least_key,
                  {taken_.in(frame, thread), limit_ + BoxList::kSlack},
                  positions_.in(frame) + (i * limit_),
                  frame.output(1) + (i * limit_)};
        ordering_->float_keys(task.scores, boxes_, 0, ranking_.keys(frame, thread));
        sigma > 0 ? suppress_softly(task, sigma) : suppress(task, *frame.input(kOverlapThreshold));
        counts_.in(frame)[i] = task.taken.count;
      }
    });
    close_ranks(frame);
  }

 private:
  int32_t least_key_above(const float* threshold) const {
    if (threshold == nullptr) return std::numeric_limits<int32_t>::min();
    int32_t key = 0;
    ordering_->float_keys(threshold, 1, 0, &key);
    return key == kNanKey ? key : key + 1;
  }

  void suppress(Task& task, float threshold) const {
    // Even boxes that lie apart overlap by more than a negative threshold.
    const int64_t limit = threshold < 0 ? 1 : limit_;
    InterruptPacer pacer;
    int32_t high = kNanKey - 1;
    for (int64_t wanted = 2 * limit; high >= task.least_key; wanted *= kGrowth) {
      const int32_t low = std::max(task.least_key, ranking_.bar_for(task.frame, task.thread, wanted));
      for (const auto& entry : ranking_.between(task.frame, task.thread, low, high)) {
        pacer.count(task.taken.count);
        const Box box = task.box(entry.position);
        if (overlaps_->find_overlap(task.taken, 0, box, threshold) < task.taken.count) continue;
        task.take(box, entry.position, task.scores[entry.position]);
        if (task.taken.count == limit) return;
      }
      if (low == task.least_key) return;
      high = std::min(high, low - 1);
    }
  }

  /// Brings a score up to date, and says whether the box is still in the running.
  bool decay(const Task& task, Pending& pending, float sigma) const {
    const Box box = task.box(pending.position);
    for (int64_t i = pending.decayed_by; (i = overlaps_->find_overlap(task.taken, i, box, 0)) < task.taken.count; ++i) {
      pending.score *= task.taken[i].decay(box, sigma);
    }
    pending.decayed_by = static_cast<int32_t>(task.taken.count);
    const float* threshold = task.frame.input(kScoreThreshold);
    return threshold != nullptr ? pending.score > *threshold : !std::isnan(pending.score);
  }

  /// A positive score can only fall, so it is left stale until its box comes to the top of the heap.
  void suppress_softly(Task& task, float sigma) const {
    Pending* const heap = pending_.in(task.frame, task.thread);
    Pending* end = heap;
    for (const auto& entry : ranking_.between(task.frame, task.thread, task.least_key, kNanKey - 1)) {
      *end++ = {task.scores[entry.position], entry.position, 0};  // In order, and so already a heap.
    }
    InterruptPacer pacer;
    while (end != heap && task.taken.count < limit_) {
      pacer.count(task.taken.count);
      if (heap->decayed_by == task.taken.count) {
        task.take(task.box(heap->position), heap->position, heap->score);
        std::pop_heap(heap, end--);
      } else if (heap->score > 0) {
        std::pop_heap(heap, end--);
        if (decay(task, *end, sigma)) std::push_heap(heap, ++end);
      }
      if (end != heap && heap->score <= 0) {
        // A negative score rises as it decays, so from here on none may be stale.
        Pending* kept = heap;
        for (Pending pending : std::span(heap, end)) {
          if (decay(task, pending, sigma)) *kept++ = pending;
        }
        std::make_heap(heap, end = kept);
      }
    }
  }

  /// Moves the tasks' results together, and clears the rest.
  void close_ranks(const Frame& frame) const {
    auto* rows = frame.output<int64_t>(0);
    float* scores = frame.output(1);
    int64_t used = 0;
    for (int64_t task = 0; task < tasks_; ++task) {
      const int64_t image = task / classes_;
      const int64_t label = task % classes_;
      for (int64_t i = task * limit_; i < (task * limit_) + counts_.in(frame)[task]; ++i, ++used) {
        rows[3 * used] = image;
        rows[(3 * used) + 1] = label;
        rows[(3 * used) + 2] = positions_.in(frame)[i];
        scores[used] = scores[i];
      }
    }
    *frame.output<int64_t>(2) = used;
    frame.team.for_ranges((tasks_ * limit_) - used, 2, [&](int64_t begin, int64_t end, int /*thread*/) {
      std::fill(rows + (3 * (used + begin)), rows + (3 * (used + end)), 0);
      std::fill(scores + used + begin, scores + used + end, 0.0F);
    });
  }

  const OrderingKernels* ordering_;
  const OverlapKernels* overlaps_;
  int64_t classes_;
  int64_t boxes_;
  int64_t limit_;
  int64_t tasks_;
  Ranking<int32_t> ranking_;
  Scratch::Part<float> taken_;
  Scratch::Part<Pending> pending_;
  Scratch::Part<int32_t> positions_;
  Scratch::Part<int64_t> counts_;
};

}  // namespace

MaybeKernel lower(const op::Nms& /*op*/, const Node& /*node*/, Machine& machine) {
  return Kernel{[isa = machine.isa](const Site& site) -> Call {
    Scratch scratch;
    const Suppressor suppressor(isa, site, scratch);
    return {"nms", [suppressor](const Frame& frame) { suppressor.run(frame); }, scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
