#include "backends/cpu/int8/byte_panels.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace stretto::cpu {
namespace {

// With AVX2 a slab of one panel is then three quarters of a small L1. AVX-512's would be too short for that to pay.
constexpr int64_t kSlabRowBytes = 1536;
constexpr int64_t kSampledWeights = 1024;
constexpr int64_t kMaxPanelWidth = 64;
// Of the budgeted kernels.
constexpr int64_t kGroup = 4;

/// The root mean square of a sample.
double spread_of(const ByteWeights& weights) {
  const ByteWeights::Elements elements = weights.elements();
  const int64_t count = weights.tensor.count();
  const int64_t step = (count / kSampledWeights) | 1;
  int64_t squares = 0;
  for (int64_t i = 0; i < count; i += step) squares += elements.at(0, 0, i) * elements.at(0, 0, i);
  return std::sqrt(static_cast<double>(squares) / static_cast<double>(ceil_div(count, step)));
}

/// What is left of the budget of one 16-bit sum.
class Budget {
 public:
  /// As much of the weight as fits.
  int8_t spend(int8_t weight) {
    const int part = std::clamp<int>(weight, -negative_, positive_);
    (part < 0 ? negative_ : positive_) -= std::abs(part);
    return static_cast<int8_t>(part);
  }

 private:
  int positive_ = kWeightBudget;
  int negative_ = kWeightBudget;
};

/// Of one vector of two groups, or of one and zeros.
bool is_over_budget(const int8_t* first, const int8_t* second, int64_t size) {
  // The positive weights add up to (magnitudes + sum) / 2, and the negative ones to (magnitudes - sum) / 2.
  int most = 0;
  for (int64_t i = 0; i < size; i += 2) {
    const int magnitudes = std::abs(first[i]) + std::abs(first[i + 1]) + std::abs(second[i]) + std::abs(second[i + 1]);
    most = std::max(most, magnitudes + std::abs(first[i] + first[i + 1] + second[i] + second[i + 1]));
  }
  return most > 2 * kWeightBudget;
}

/// Moves as much from each of `rests` to the matching one of `parts` as one sum for each of their pairs can take.
void spend(std::span<int8_t* const> rests, std::span<int8_t* const> parts, int64_t size) {
  for (int64_t pair = 0; pair < size; pair += 2) {
    Budget budget;
    for (size_t group = 0; group < rests.size(); ++group) {
      for (const int64_t i : {pair, pair + 1}) {
        parts[group][i] = budget.spend(rests[group][i]);
        rests[group][i] = static_cast<int8_t>(rests[group][i] - parts[group][i]);
      }
    }
  }
}

}  // namespace

const BytePanels& BytePanels::get(Isa isa, WeightCache& cache, const ByteWeights& weights, int threads) {
  const std::string layout = fmt::format("{} in {} by {}{}", name(weights.tensor.dtype()), weights.groups,
                                         weights.column_step, weights.zeros.empty() ? "" : " with ones");
  return *static_cast<const BytePanels*>(cache.get(weights.tensor, layout, [&]() -> WeightCache::Made {
    Team team(threads);
    const auto panels = std::make_shared<BytePanels>(dot_kernels(isa, spread_of(weights)), weights, team);
    return {panels, panels->bytes()};
  }));
}

BytePanels::BytePanels(const DotKernels& dots, const ByteWeights& weights, Team& team)
    : dots_(&dots),
      depth_(round_up(weights.depth(), dots.depth_step())),
      columns_(round_up(weights.columns, dots.lanes)),
      slab_depth_(round_up(ceil_div(depth_, ceil_div(depth_ * dots.input_size(), kSlabRowBytes)), 16)),
      memory_(allocate(checked_mul(weights.groups * columns_, depth_))),
      panels_(reinterpret_cast<int8_t*>(memory_.get())),
      ones_(weights.zeros.empty() ? 0 : depth_ * dots.lanes),
      column_sums_(weights.groups * columns_) {
  for (int64_t k = 0; !ones_.empty() && k < weights.depth(); ++k) {
    ones_[((k - (k % dots.group)) * dots.lanes) + (k % dots.group)] = 1;
  }
  const int64_t panels = ceil_div(columns_, dots.panel_width);
  if (dots.budgeted_groups > 0) excess_.resize(weights.groups * panels);
  team.for_each(weights.groups * panels, [&](int64_t index, int /*thread*/) {
    const int64_t column = index % panels * dots.panel_width;
    pack(weights, index / panels, column);
    if (dots.budgeted_groups > 0)
      excess_[index] = take_excess(panels_ + offset(index / panels, column, 0), width_at(column));
  });
}

void BytePanels::pack(const ByteWeights& weights, int64_t group, int64_t first_column) {
  const ByteWeights::Elements elements = weights.elements();
  const int64_t first_of_all = (group * weights.columns) + first_column;
  const int64_t width = width_at(first_column);
  const int64_t columns = std::min(width, weights.columns - first_column);
  const int64_t run = dots_->group;
  int8_t* const panel = panels_ + offset(group, first_column, 0);
  std::fill_n(panel, depth_ * width, 0);
  std::array<int32_t, kMaxPanelWidth> sums{};
  for (int64_t tap = 0, k = 0; tap < weights.taps; ++tap) {
    for (int64_t channel = 0; channel < weights.channels; ++channel, ++k) {
      const int64_t within = k & (run - 1);
      int8_t* const row = panel + ((k - within) * width) + within;
      for (int64_t j = 0; j < columns; ++j) sums[j] += row[j * run] = elements.at(first_of_all + j, channel, tap);
    }
  }
  std::copy_n(sums.begin(), width, &column_sums_[(group * columns_) + first_column]);
}

BytePanels::PanelExcess BytePanels::take_excess(int8_t* panel, int64_t width) const {
  const int64_t size = dots_->lanes * kGroup;
  PanelExcess excess;
  const int64_t count = dots_->budgeted_groups;
  const std::vector<int8_t> zeros(size);
  std::vector<int8_t> room(2 * size);
  const std::array rests{room.data(), room.data() + size};
  const auto add_groups = [&](int8_t* rest, int64_t depth) {
    while (std::any_of(rest, rest + size, [](int8_t weight) { return weight != 0; })) {
      excess.depths.push_back(static_cast<int32_t>(depth));
      excess.weights.resize(excess.weights.size() + size);
      spend(std::array{rest}, std::array{&*(excess.weights.end() - size)}, size);
    }
  };
  for (int64_t slab = 0; slab < depth_; slab += slab_depth_) {
    for (int64_t column = 0; column < width; column += dots_->lanes) {
      excess.starts.push_back(static_cast<int32_t>(excess.depths.size()));
      for (int64_t k = slab; k < std::min(depth_, slab + slab_depth_); k += count * kGroup) {
        const std::array groups{panel + (k * width) + (column * kGroup),
                                panel + ((k + ((count - 1) * kGroup)) * width) + (column * kGroup)};
        if (!is_over_budget(groups[0], count > 1 ? groups[1] : zeros.data(), size)) continue;
        for (int64_t i = 0; i < count; ++i) std::copy_n(groups[i], size, rests[i]);
        spend(std::span(rests).first(count), groups, size);
        for (int64_t i = 0; i < count; ++i) add_groups(rests[i], k - slab + (i * kGroup));
      }
    }
  }
  excess.starts.push_back(static_cast<int32_t>(excess.depths.size()));
  excess.weights.shrink_to_fit();
  return excess;
}

Excess BytePanels::excess(int64_t group, int64_t column, int64_t k) const {
  if (excess_.empty()) return {};
  const PanelExcess& of_panel =
      excess_[(group * ceil_div(columns_, dots_->panel_width)) + (column / dots_->panel_width)];
  if (of_panel.depths.empty()) return {};
  return {&of_panel.starts[k / slab_depth_ * (width_at(column) / dots_->lanes)], of_panel.depths.data(),
          of_panel.weights.data()};
}

int64_t BytePanels::bytes() const {
  auto bytes = static_cast<int64_t>((column_sums_.size() * (depth_ + sizeof(int32_t))) + ones_.size());
  for (const PanelExcess& excess : excess_)
    bytes += std::ssize(excess.weights) + (std::ssize(excess.depths) * int64_t{sizeof(int32_t)});
  return bytes;
}

}  // namespace stretto::cpu
