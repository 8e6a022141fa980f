#include "backends/cpu/detection_search.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/countable.h"
#include "backends/cpu/kernels.h"

namespace stretto::cpu {
namespace {

// Long enough for the scalar end of a piece not to matter, and short enough to share one image among threads.
constexpr int64_t kPieceScores = 1 << 14;

}  // namespace

CandidateSearch::CandidateSearch(Isa isa, const op::ScoreFilter& filter, IntSpan shape, Scratch& scratch)
    : loops_(&detection_loops(isa)),
      classes_last_(filter.classes_last || shape.size() == 2),
      classes_(shape.end()[classes_last_ ? -1 : -2]),
      boxes_(shape.end()[classes_last_ ? -2 : -1]),
      background_(filter.background),
      count_(product(shape)),
      piece_(classes_last_ ? round_up(kPieceScores, std::max<int64_t>(classes_, 1)) : boxes_),
      pieces_(count_ > 0 ? ceil_div(count_, piece_) : 0),
      found_(scratch.add<int32_t>(count_)),
      counts_(scratch.add<int64_t>(pieces_)) {
  expect_countable(count_, "scores");
  const int64_t period = classes_last_ && count_ > 0 ? classes_ : 1;
  for (int64_t i = 0; i < period + DetectionLoops::kWord; ++i) {
    const bool barred = classes_last_ && i % period == background_;
    bars_.push_back(barred ? std::numeric_limits<float>::infinity() : filter.threshold);
  }
}

std::span<const int32_t> CandidateSearch::run(const Frame& frame, const float* scores) const {
  int32_t* const found = found_.in(frame);
  int64_t* const counts = counts_.in(frame);
  const int64_t period = std::ssize(bars_) - DetectionLoops::kWord;
  frame.team.for_ranges(pieces_, 1 + (piece_ / 4), [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i * piece_;
      const int64_t count = !classes_last_ && i % classes_ == background_ ? 0 : std::min(piece_, count_ - first);
      counts[i] =
          loops_->find_above(scores + first, count, bars_.data(), period, static_cast<int32_t>(first), found + first);
    }
  });
  int64_t total = 0;
  for (int64_t i = 0; i < pieces_; total += counts[i++]) {
    std::memmove(found + total, found + (i * piece_), counts[i] * sizeof(int32_t));
  }
  return {found, static_cast<size_t>(total)};
}

std::span<const int32_t> between(std::span<const int32_t> found, int64_t first, int64_t last) {
  return {std::lower_bound(found.begin(), found.end(), first), std::lower_bound(found.begin(), found.end(), last)};
}

MaybeKernel lower(const op::FindCandidates& /*op*/, const Node& /*node*/, Machine& machine) {
  return Kernel{[isa = machine.isa](const Site& site) -> Call {
    Scratch scratch;
    const CandidateSearch search(isa, site.as<op::FindCandidates>().filter, site.inputs[0].shape(), scratch);
    expect_countable(search.boxes(), "boxes");
    const auto marks = scratch.add<bool>(search.boxes());
    const auto run = [search, marks, images = site.outputs[1].count()](const Frame& frame) {
      const auto found = search.run(frame, frame.input(0));
      const int64_t scores = search.classes() * search.boxes();
      const std::span marked(marks.in(frame), search.boxes());
      for (int64_t image = 0; image < images; ++image) {
        std::ranges::fill(marked, false);
        for (const int32_t offset : between(found, image * scores, (image + 1) * scores)) {
          marked[search.place(offset - (image * scores)).box] = true;
        }
        const int64_t count = std::ranges::count(marked, true);
        frame.output<int32_t>(1)[image] = static_cast<int32_t>(count);
        int32_t* candidates = frame.output<int32_t>(0) + (image * search.boxes());
        int32_t* others = candidates + count;
        for (int32_t box = 0; box < search.boxes(); ++box) *(marked[box] ? candidates : others)++ = box;
      }
    };
    return {"find_candidates", run, scratch.bytes()};
  }};
}

}  // namespace stretto::cpu
