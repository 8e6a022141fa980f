#include "passes/rearrangement.h"

#include <algorithm>

#include "passes/pattern.h"

namespace stretto::passes {
namespace {

// Longer runs shrink as their fronts are merged. The limit keeps the work on those that do not linear.
constexpr size_t kMaxTracedNodes = 8;

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  Dim quotient = floor_div(a, b);
  return quotient * b == a ? std::optional(std::move(quotient)) : std::nullopt;
}

/// The positions of the keys, from the least key to the greatest.
Ints sorting_order(const Ints& keys) {
  Ints order = iota(0, std::ssize(keys));
  std::ranges::sort(order, {}, [&](int64_t i) { return keys[i]; });
  return order;
}

}  // namespace

bool rearranges(const Node& node) { return is<op::Reshape>(node) || is<op::Transpose>(node); }

Rearrangement::Rearrangement(Shape shape) : shape_(std::move(shape)), blocks_{{product(shape_), 0}} {}

Rearrangement Rearrangement::reshaped(Shape shape) const {
  Rearrangement result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Rearrangement Rearrangement::transposed(const Ints& order) const {
  Rearrangement result = reshaped(permute(shape_, order));
  Ints long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return shape_[axis] == 1; });
  if (std::ranges::is_sorted(long_axes)) return result;

  const std::optional<std::vector<Blocks>> axes = blocks_by_axis();
  result.tangled_ = !axes;
  if (axes) {
    Blocks blocks;
    for (const int64_t axis : order) std::ranges::copy((*axes)[axis], std::back_inserter(blocks));
    result.blocks_ = coalesce(blocks);
  }
  return result;
}

Rearrangement Rearrangement::then(const Node& node) const {
  const auto* transpose = node.as<op::Transpose>();
  return transpose != nullptr ? transposed(transpose->order) : reshaped(node.output()->shape());
}

std::optional<std::vector<Rearrangement::Blocks>> Rearrangement::blocks_by_axis() const {
  if (tangled_) return std::nullopt;
  // Each axis starts at most one new piece of a block, so spreading the places by the rank leaves room for them all.
  Blocks left(blocks_.rbegin(), blocks_.rend());
  for (Block& block : left) block.place *= std::ssize(shape_) + 1;

  std::vector<Blocks> axes;
  for (Dim wanted : shape_) {
    Blocks& pieces = axes.emplace_back();
    while (wanted != 1) {
      if (left.empty()) return std::nullopt;
      Block& block = left.back();
      // The last block is whatever remains, even where the formulas do not show it: the run checks the total.
      const std::optional<Dim> rest = left.size() == 1 ? block.size : exact_quotient(block.size, wanted);
      if (rest) {
        pieces.push_back({std::exchange(wanted, 1), block.place++});
        block.size = *rest;
        if (block.size == 1 && left.size() > 1) left.pop_back();
      } else if (const std::optional<Dim> more = exact_quotient(wanted, block.size)) {
        pieces.push_back(block);
        wanted = *more;
        left.pop_back();
      } else {
        return std::nullopt;
      }
    }
  }
  return left.size() <= 1 ? std::optional(std::move(axes)) : std::nullopt;
}

Rearrangement::Blocks Rearrangement::coalesce(const Blocks& blocks) {
  const auto ranks_of = [](const Blocks& list) {
    Ints places;
    for (const Block& block : list) places.push_back(block.place);
    return inverse(sorting_order(places));
  };
  const Ints ranks = ranks_of(blocks);
  Blocks joined;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i > 0 && ranks[i] == ranks[i - 1] + 1) {
      joined.back().size = joined.back().size * blocks[i].size;
    } else {
      joined.push_back(blocks[i]);
    }
  }
  const Ints places = ranks_of(joined);
  for (size_t i = 0; i < joined.size(); ++i) joined[i].place = places[i];
  return joined;
}

std::optional<Ints> Rearrangement::undoing_order() const {
  const std::optional<std::vector<Blocks>> axes = blocks_by_axis();
  if (!axes) return std::nullopt;
  // Axes of size 1 stay where they are.
  Ints long_axes;
  Ints places;
  for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
    if ((*axes)[axis].empty()) continue;
    long_axes.push_back(axis);
    places.push_back((*axes)[axis][0].place);
  }
  const Ints sorted = permute(long_axes, sorting_order(places));
  Ints order = iota(0, std::ssize(shape_));
  for (size_t i = 0; i < sorted.size(); ++i) order[long_axes[i]] = sorted[i];
  return transposed(order).moves() ? std::nullopt : std::optional(std::move(order));
}

Value* Rearrangement::build(Builder& b, Value* source) const {
  if (!moves()) return b.reshape(source, shape_);
  // Where the result's own axes will do, no reshape need follow.
  if (const std::optional<Ints> order = undoing_order()) {
    return b.transpose(b.reshape(source, permute(shape_, *order)), inverse(*order));
  }
  Shape sizes(blocks_.size());
  Ints order;
  for (const Block& block : blocks_) {
    sizes[block.place] = block.size;
    order.push_back(block.place);
  }
  return b.reshape(b.transpose(b.reshape(source, sizes), order), shape_);
}

Trace trace(Value* x) {
  std::vector<const Node*> nodes;
  while (nodes.size() < kMaxTracedNodes && x->producer() != nullptr && rearranges(*x->producer())) {
    x = nodes.emplace_back(x->producer())->input(0);
  }
  Trace found{x, Rearrangement(x->shape())};
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Node& node = **next;
    found.rearrangement = found.rearrangement.then(node);
    if (found.rearrangement.is_tangled()) found = {node.input(0), Rearrangement(node.input(0)->shape()).then(node)};
    if (is<op::Transpose>(node)) ++found.transposes;
  }
  return found;
}

bool transpose_cancels(Value* x, const Ints& order) {
  const Rearrangement present = trace(x).rearrangement;
  return present.moves() && !present.transposed(order).moves();
}

}  // namespace stretto::passes
