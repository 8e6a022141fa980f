#include "api/insight/layout.h"

#include <algorithm>
#include <cstddef>

namespace stretto {
namespace {

constexpr double kRowPitch = Layout::kBoxHeight + 26;
constexpr double kGap = 14;
// Wires give way to boxes.
constexpr double kBoxWeight = 1000;

/// A box in its own row, or the wire that leads its result through a later one.
struct Item {
  size_t box;
  bool is_wire;
  double above;  ///< The mean place of what feeds it, which decides the order.
  double x = 0;

  double width() const { return (is_wire ? 0 : Layout::kBoxWidth) + kGap; }
};

/// Each box lies one row below its lowest source. One without any lies just above its highest user.
std::vector<size_t> assign_rows(std::span<const std::set<size_t>> sources) {
  std::vector<size_t> rows(sources.size());
  for (size_t box = 0; box < sources.size(); ++box) {
    for (const size_t source : sources[box]) rows[box] = std::max(rows[box], rows[source] + 1);
  }
  std::vector<bool> lowered(sources.size());
  for (size_t box = 0; box < sources.size(); ++box) {
    for (const size_t source : sources[box]) {
      if (!sources[source].empty()) continue;
      rows[source] = lowered[source] ? std::min(rows[source], rows[box] - 1) : rows[box] - 1;
      lowered[source] = true;
    }
  }
  return rows;
}

/// Draws boxes to the middle and keeps wires straight, as nearly as their order and widths allow. That is an isotonic
/// regression, solved by pooling neighbours that would overlap.
void spread(std::span<Item> row) {
  struct Pool {
    size_t count;
    double weight;
    double shift;
  };
  std::vector<Pool> pools;
  double packed = 0;
  for (Item& item : row) {
    item.x = packed + (item.width() / 2);
    packed += item.width();
    Pool pool{1, item.is_wire ? 1 : kBoxWeight, (item.is_wire ? item.above : 0) - item.x};
    for (; !pools.empty() && pools.back().shift > pool.shift; pools.pop_back()) {
      const Pool& left = pools.back();
      const double weight = left.weight + pool.weight;
      pool = {left.count + pool.count, weight, ((left.weight * left.shift) + (pool.weight * pool.shift)) / weight};
    }
    pools.push_back(pool);
  }
  for (const Pool& pool : pools) {
    for (Item& item : row.first(pool.count)) item.x += pool.shift;
    row = row.subspan(pool.count);
  }
}

class Placer {
 public:
  explicit Placer(std::span<const std::set<size_t>> sources)
      : sources_(sources), rows_(assign_rows(sources)), last_use_(rows_), wires_(sources.size()) {
    layout_.boxes.resize(sources.size());
    for (size_t box = 0; box < sources.size(); ++box) {
      for (const size_t source : sources[box]) last_use_[source] = std::max(last_use_[source], rows_[box]);
    }
  }

  Layout finish() && {
    std::vector<std::vector<size_t>> members;
    for (size_t box = 0; box < rows_.size(); ++box) {
      members.resize(std::max(members.size(), rows_[box] + 1));
      members[rows_[box]].push_back(box);
    }
    std::vector<Item> items;
    for (size_t row = 0; row < members.size(); ++row) {
      items = order(row, members[row], items);
      spread(items);
      draw(row, items);
    }
    for (auto& wire : wires_) {
      if (wire.size() > 1) layout_.lines.push_back(std::move(wire));
    }
    return std::move(layout_);
  }

 private:
  std::vector<Item> order(size_t row, std::span<const size_t> boxes, std::span<const Item> previous) const {
    std::vector<Item> items;
    for (const size_t box : boxes) {
      double sum = 0;
      for (const size_t source : sources_[box]) sum += wires_[source].back().x;
      items.push_back({box, false, sources_[box].empty() ? 0 : sum / static_cast<double>(sources_[box].size())});
    }
    for (const Item& item : previous) {
      if (last_use_[item.box] > row) items.push_back({item.box, true, item.x});
    }
    std::ranges::stable_sort(items, {}, &Item::above);
    return items;
  }

  void draw(size_t row, std::span<const Item> items) {
    const double top = static_cast<double>(row) * kRowPitch;
    layout_.bottom = top + Layout::kBoxHeight;
    for (const Item& item : items) {
      layout_.left = std::min(layout_.left, item.x - (item.width() / 2));
      layout_.right = std::max(layout_.right, item.x + (item.width() / 2));
      if (item.is_wire) continue;
      layout_.boxes[item.box] = {item.x, top + (Layout::kBoxHeight / 2)};
      for (const size_t source : sources_[item.box]) layout_.lines.push_back({wires_[source].back(), {item.x, top}});
    }
    for (const Item& item : items) {
      std::vector<Layout::Point>& wire = wires_[item.box];
      if (item.is_wire && wire.size() > 1 && wire.back().x == item.x) {
        wire.pop_back();  // It goes straight on.
      } else if (item.is_wire) {
        wire.push_back({item.x, top});
      }
      wire.push_back({item.x, layout_.bottom});
    }
  }

  std::span<const std::set<size_t>> sources_;
  std::vector<size_t> rows_;
  std::vector<size_t> last_use_;                   ///< By box, the row of its lowest user.
  std::vector<std::vector<Layout::Point>> wires_;  ///< By box, the way of its result so far.
  Layout layout_;
};

}  // namespace

Layout lay_out(std::span<const std::set<size_t>> sources) { return Placer(sources).finish(); }

}  // namespace stretto
