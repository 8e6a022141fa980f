// Moves transposes to where they cancel, or cost least.
//
// Connected nodes that work in any order of axes form a region. Transposes only arise at its borders, so the whole
// region takes the order that moves the fewest elements there. That settles values with several users, such as skip
// connections, which pushing one transpose at a time through one node cannot.
#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "passes/axis_order.h"
#include "passes/rearrangement.h"
#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

using Region = std::vector<Node*>;
using NodeTest = bool (*)(const Node&);

// Costs are compared at this value of every symbol: large enough to survive a network's strides.
constexpr int64_t kTypicalSize = 256;
// These keep the work on a region linear in its size. Real ones suggest an order or two, and end in short runs.
constexpr size_t kMaxOrders = 8;
constexpr int kMaxExitDepth = 6;

/// The cost of moving a value. What does not depend on the data is moved once for each plan, which is as good as free.
double weight_of(const Value* x) {
  if (x->dependence() != Dependence::kData) return 0;
  double weight = 1;
  for (const Dim& size : x->shape()) {
    SymbolSet symbols;
    size.collect_symbols(symbols);
    Bindings typical;
    for (const std::string& symbol : symbols) typical[symbol] = kTypicalSize;
    try {
      weight *= static_cast<double>(std::max<int64_t>(size.evaluate(typical), 1));
    } catch (const Error&) {
      weight *= kTypicalSize;
    }
  }
  return weight;
}

/// Each region lists its nodes in the graph's order, and the regions come in the order of their first nodes.
std::vector<Region> find_regions(Graph& graph, NodeTest belongs) {
  const auto is_member = [&](const Node& node) {
    return belongs(node) && node.output()->rank() > 1 && node.output()->dependence() == Dependence::kData;
  };
  std::unordered_map<const Value*, const Value*> parents;
  const auto root_of = [&](const Value* x) {
    for (parents.try_emplace(x, x); parents[x] != x;) x = parents[x] = parents[parents[x]];
    return x;
  };
  Region members;
  for (Node& node : graph.nodes()) {
    if (!is_member(node)) continue;
    members.push_back(&node);
    const auto join = [&](const Value* x) {
      if (x->rank() != node.output()->rank() || x->dependence() != Dependence::kData) return;
      const Value* root = root_of(x);
      parents[root_of(node.output())] = root;
    };
    std::ranges::for_each(ordered_operands(node), join);
    std::ranges::for_each(node.outputs(), join);
  }
  std::vector<Region> regions;
  std::unordered_map<const Value*, size_t> numbers;
  for (Node* node : members) {
    const auto [entry, is_new] = numbers.try_emplace(root_of(node->output()), regions.size());
    if (is_new) regions.emplace_back();
    regions[entry->second].push_back(node);
  }
  return regions;
}

/// The values that enter and leave a region, with the reshapes and transposes that they go through.
class Border {
 public:
  explicit Border(const Region& region)
      : inside_(region.begin(), region.end()),
        rank_(region[0]->output()->rank()),
        keeps_rows_(std::ranges::any_of(region, [](const Node* node) { return takes_any_row_order(*node); })) {
    std::unordered_set<const Value*> entered;
    for (const Node* node : region) {
      for (Value* operand : ordered_operands(*node)) {
        if (!inside_.contains(operand->producer()) && entered.insert(operand).second) add_entry(operand);
      }
      for (const Value* result : node->outputs()) add_exits(result, result, {});
      if (const auto* softmax = node->as<op::Softmax>()) rows_.push_back({node->input(0), softmax->axis});
      if (const auto* top = node->as<op::TopK>()) rows_.push_back({node->input(0), top->axis});
    }
  }

  /// The best order of the region's axes, unless they have it.
  std::optional<Ints> better_order() const {
    if (orders_.empty()) return std::nullopt;
    std::optional<Ints> best;
    auto least = cost(iota(0, rank_));
    for (const Ints& order : orders_) {
      if (const auto candidate = cost(order); candidate < least) std::tie(least, best) = std::pair(candidate, order);
    }
    return best;
  }

 private:
  struct Entry {
    Rearrangement from_source;
    double weight;
  };

  struct Exit {
    const Value* value;
    std::vector<const Node*> path;
  };

  /// An operator that works along one axis, and is fastest where that is the last.
  struct Rows {
    const Value* value;
    int64_t axis;
  };

  void suggest(const Ints& order) {
    if (keeps_rows_ && order.back() != rank_ - 1) return;
    if (orders_.size() < kMaxOrders && std::ranges::count(orders_, order) == 0) orders_.push_back(order);
  }

  void add_entry(Value* operand) {
    if (operand->dependence() != Dependence::kData) return;
    const Rearrangement from_source = trace(operand).rearrangement.reshaped(broadcast_shape(operand, rank_));
    entries_.push_back({from_source, weight_of(operand)});
    if (!from_source.moves()) return;
    if (const auto* transpose = made_by<op::Transpose>(operand); transpose != nullptr && operand->rank() == rank_) {
      suggest(inverse(transpose->order));
    }
    if (const std::optional<Ints> order = from_source.undoing_order()) suggest(*order);
  }

  /// `reached` is `value` after the nodes of `path`.
  void add_exits(const Value* value, const Value* reached, const std::vector<const Node*>& path) {
    bool ends_here = reached->is_output();
    for (const Node* user : reached->users()) {
      if (rearranges(*user) && std::ssize(path) < kMaxExitDepth) {
        if (const auto* transpose = user->as<op::Transpose>(); transpose != nullptr && path.empty()) {
          suggest(transpose->order);
        }
        std::vector<const Node*> longer = path;
        longer.push_back(user);
        add_exits(value, user->output(), longer);
      } else if (!path.empty() || !inside_.contains(user)) {
        ends_here = true;
      }
    }
    if (ends_here) exits_.push_back({value, path});
  }

  /// The elements moved in all, and on the way in. The second breaks ties, so that a transpose travels onwards, where
  /// it may meet another.
  std::pair<double, double> cost(const Ints& order) const {
    double entering = 0;
    for (const Entry& entry : entries_) {
      if (entry.from_source.transposed(order).moves()) entering += entry.weight;
    }
    double total = entering;
    for (const Exit& exit : exits_) {
      Rearrangement way_out = Rearrangement(permute(exit.value->shape(), order)).transposed(inverse(order));
      for (const Node* node : exit.path) way_out = way_out.then(*node);
      if (way_out.moves()) total += weight_of(exit.value) * (way_out.is_tangled() ? 2 : 1);
    }
    for (const Rows& rows : rows_) {
      if (order.back() != rows.axis) total += weight_of(rows.value) / 2;
    }
    return {total, entering};
  }

  std::unordered_set<const Node*> inside_;
  int64_t rank_;
  bool keeps_rows_;
  std::vector<Entry> entries_;
  std::vector<Exit> exits_;
  std::vector<Rows> rows_;
  std::vector<Ints> orders_;
};

std::optional<Ints> better_order(const Region& region) {
  try {
    return Border(region).better_order();
  } catch (const Error& error) {
    // Sizes whose formulas are too long to multiply are no reason to refuse a model.
    if (error.kind() != ErrorKind::kLimit) throw;
    return std::nullopt;
  }
}

/// The transposes that this leaves between the nodes of a region cancel when they are next merged.
int64_t reorder_regions(Graph& graph, NodeTest belongs) {
  int64_t count = 0;
  for (const Region& region : find_regions(graph, belongs)) {
    const std::optional<Ints> order = better_order(region);
    if (!order) continue;
    for (Node* node : region) {
      Builder b(graph, *node);
      replace_node(graph, *node, compute_in_order(b, *node, *order));
    }
    ++count;
  }
  return count;
}

bool takes_some_order(const Node& node) { return takes_any_axis_order(node) || takes_any_row_order(node); }

/// Regions of each kind are tried once those of the kinds before have settled. Elementwise ones matter where a larger
/// region is best left as it is, for the sake of an enlarged result, say, but its parts could join a convolution.
int64_t sink_transposes(Graph& graph) {
  for (const NodeTest belongs : {takes_any_axis_order, is_elementwise, takes_some_order}) {
    if (const int64_t count = reorder_regions(graph, belongs); count > 0) return count;
  }
  return 0;
}

// reshape(matmul(reshape(x), w))  ->  matmul(x, w), so that the rows that an exporter flattened can be reordered
Rule unflatten_matmul() {
  const Capture flat;
  return {"unflatten-matmul", node<op::Reshape>({flat.is(any<op::MatMul>())}),
          [=](const Match& m) {
            const Node& matmul = *m[flat]->producer();
            return m[flat]->use_count() == 1 && takes_any_row_order(matmul) && m.root()->rank() > m[flat]->rank() &&
                   m.root()->size(-1) == m[flat]->size(-1) && made_by<op::Reshape>(matmul.input(kData)) != nullptr;
          },
          [=](Builder& b, const Match& m) {
            const Node& matmul = *m[flat]->producer();
            Values inputs = matmul.inputs();
            Shape shape = m.root()->shape();
            if (inputs.size() > kResidual) inputs[kResidual] = b.reshape(inputs[kResidual], shape);
            shape.back() = inputs[kData]->size(-1);
            inputs[kData] = b.reshape(inputs[kData], shape);
            b.set_origin(matmul.origin());
            return b.apply(matmul.op(), inputs);
          }};
}

// gather(transpose(x), indices)  ->  transpose(gather(x, indices)), for indices that change the rank
Rule gather_before_transpose() {
  const Capture x;
  const Capture transposed;
  const Capture indices;
  return {"gather-before-transpose", node<op::Gather>({transposed.is(node<op::Transpose>({x})), indices}),
          [=](const Match& m) { return m[indices]->rank() != 1 && weight_of(m.root()) <= weight_of(m[x]); },
          [=](Builder& b, const Match& m) {
            const Ints& order = m.op<op::Transpose>(transposed).order;
            const int64_t axis = order[m.op<op::Gather>().axis];
            const int64_t index_rank = m[indices]->rank();
            Ints new_order;
            for (const int64_t from : order) {
              if (from == axis) {
                std::ranges::copy(iota(axis, axis + index_rank), std::back_inserter(new_order));
              } else {
                new_order.push_back(from < axis ? from : from + index_rank - 1);
              }
            }
            return b.transpose(b.gather(m[x], m[indices], axis), new_order);
          }};
}

}  // namespace

Rule merge_rearrangements() {
  return {"merge-rearrangements", any<op::Transpose>(), [](Builder& b, const Match& m) {
            const auto [source, rearrangement, transposes] = trace(m.root());
            const bool shorter = transposes > (rearrangement.moves() ? 1 : 0) && !rearrangement.is_tangled();
            return shorter ? rearrangement.build(b, source) : nullptr;
          }};
}

Rules layout_rules() { return {unflatten_matmul(), gather_before_transpose(), {"sink-transposes", sink_transposes}}; }

// matmul(a, transpose(b))  ->  matmul(a, b, transpose_b)
Rule transpose_in_matmul() {
  return {"transpose-in-matmul", any<op::MatMul>(), [](Builder& b, const Match& m) -> Value* {
            Values inputs = m.node().inputs();
            Ints swap = iota(0, inputs[kWeights]->rank());
            std::swap(swap.back(), swap[swap.size() - 2]);
            if (!transpose_cancels(inputs[kWeights], swap)) return nullptr;
            inputs[kWeights] = b.transpose(inputs[kWeights], swap);
            op::MatMul matmul = m.op<op::MatMul>();
            matmul.transpose_b = !matmul.transpose_b;
            return b.apply(matmul, inputs);
          }};
}

}  // namespace stretto::passes
