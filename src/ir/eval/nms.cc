// Non-maximum suppression, hard and soft.
#include <algorithm>

#include "base/interrupt.h"
#include "ir/box.h"
#include "ir/eval/loops.h"
#include "ir/eval/operators.h"

namespace stretto::eval {
namespace {

struct Candidate {
  int64_t index;
  float score;
  Box box;
};

/// The boxes that one class of one image keeps, in order.
std::vector<Candidate> select(std::vector<Candidate> left, int64_t limit, Tensors in) {
  const float most_overlap = in[2].to_vector<float>()[0];
  const std::vector<float> least_score = optional_values<float>(in, 3);
  const std::vector<float> sigma = optional_values<float>(in, 4);
  std::vector<Candidate> kept;
  while (std::ssize(kept) < limit) {
    check_interrupt();
    std::erase_if(left, [&](const Candidate& c) {
      return std::isnan(c.score) || (!least_score.empty() && !(c.score > least_score[0]));
    });
    if (left.empty()) break;
    const auto best = std::ranges::max_element(left, {}, &Candidate::score);
    const Box taken = kept.emplace_back(*best).box;
    left.erase(best);
    if (!sigma.empty() && sigma[0] > 0) {
      for (Candidate& c : left) c.score *= taken.decay(c.box, sigma[0]);
    } else {
      std::erase_if(left, [&](const Candidate& c) { return taken.overlap(c.box) > most_overlap; });
    }
  }
  return kept;
}

}  // namespace

void run(const op::Nms& op, Tensors in, Tensors out) {
  const std::vector<float> corners = in[0].to_vector<float>();
  const std::vector<float> scores = in[1].to_vector<float>();
  const int64_t boxes = in[1].shape()[2];
  Ints rows;
  std::vector<float> kept_scores;
  auto score = scores.begin();
  for_each_position(Ints{boxes > 0 ? in[1].shape()[0] : 0, in[1].shape()[1]}, [&](const Ints& at) {
    std::vector<Candidate> candidates(boxes);
    for (int64_t i = 0; i < boxes; ++i)
      candidates[i] = {i, *score++, Box::from_corners(&corners[4 * ((at[0] * boxes) + i)])};
    for (const Candidate& kept : select(std::move(candidates), op.limit.value(), in)) {
      rows.insert(rows.end(), {at[0], at[1], kept.index});
      kept_scores.push_back(kept.score);
    }
  });
  out[2].assign(Ints{std::ssize(kept_scores)});
  rows.resize(out[0].count());
  kept_scores.resize(out[1].count());
  out[0].assign(rows);
  out[1].assign(kept_scores);
}

}  // namespace stretto::eval
