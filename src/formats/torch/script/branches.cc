// The part of the GraphMachine that deals with an `if` that no constant decides.
//
// From the cheapest: a condition on the inputs' sizes is assumed; a choice between numbers is a select; a side that
// only fails leaves a check; two sides that give alike values become an op::If; and anything else is assumed.
#include <algorithm>

#include "formats/torch/script/graph_machine.h"
#include "formats/torch/script/merge.h"
#include "ir/composites/control_flow.h"

namespace stretto::torch::script {
namespace {

using Side = OpenBranch::Side;

// Assuming what data decides means evaluating all that leads to it, for every input. Past this, that takes minutes.
constexpr int64_t kMaxReplayedWork = 256;

SymbolSet symbols_in(const Shape& sizes) {
  SymbolSet symbols;
  for (const Dim& size : sizes) size.collect_symbols(symbols);
  return symbols;
}

/// The condition as a formula, if it speaks only of the sizes of the model's inputs.
std::optional<Dim> formula_of(const Value* condition, const Graph& model) {
  const std::optional<Shape> formula = known_sizes(condition);
  if (!formula) return std::nullopt;
  SymbolSet symbols = symbols_in(*formula);
  for (const Value* input : model.inputs()) {
    for (const std::string& symbol : symbols_in(input->shape())) symbols.erase(symbol);
  }
  return symbols.empty() ? std::optional(formula->at(0)) : std::nullopt;
}

/// The value that a condition on sizes has where nothing is empty, if it seems to ask only that.
std::optional<bool> value_unless_empty(const Value* condition) {
  const std::optional<Shape> formula = known_sizes(condition);
  if (!formula) return std::nullopt;
  const auto holds_at = [&](int64_t size) {
    Bindings bindings;
    for (const std::string& symbol : symbols_in(*formula)) bindings[symbol] = size;
    return formula->at(0).evaluate(bindings) != 0;
  };
  try {
    const bool usual = holds_at(4);
    if (holds_at(0) != usual && holds_at(64) == usual && holds_at(1024) == usual) return usual;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it divides by a size, so it asks something else.
  }
  return std::nullopt;
}

/// One side, built in a graph of its own. Which values leave it is known only after the other side.
class Trial {
 public:
  Trial(GraphMachine& m, const Side& side)
      : m_(m), subgraph_(m.builder()), memory_(m.memory(), subgraph_.builder(), subgraph_.capturer()) {
    const GraphMachine::Scope scope(m, memory_);
    try {
      outcome = m.heap().speculate(side.run);
    } catch (const MissingOperator&) {
      failure = std::current_exception();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidModel) throw;
      failure = std::current_exception();
    }
  }

  const std::vector<StorageRef>& written() const { return memory_.written(); }
  bool has_effect() const {
    return !results_.empty() || std::ranges::any_of(subgraph_.graph()->nodes(), is_dynamic, &Node::op);
  }

  void give(const StorageRef& storage) { results_.push_back(memory_.load(storage)); }
  /// Where this side has no value, it gives one like that of the other.
  void give(const Item& value, const Item& other, const Trial& other_side) {
    const GraphMachine::Scope scope(m_, memory_);
    results_.push_back(is_uninitialized(value) ? placeholder(m_.builder(), other_side.outside(type_of_leaf(other)))
                                               : m_.read(value));
  }

  /// Builds the same again, as `conditional` wants it. Running the code twice would double the work at each level.
  Values copy(Builder& b, const Capture& capture) const {
    const Graph& graph = *subgraph_.graph();
    m_.spend(graph.nodes().size());
    std::unordered_map<const Value*, Value*> copies{{nullptr, nullptr}};
    const auto copied = [&](Values values) {
      for (Value*& value : values) value = copies.at(value);
      return values;
    };
    for (size_t i = 0; Value * argument : subgraph_.arguments()) {
      copies[graph.inputs()[i++]] = capture ? capture(argument) : argument;
    }
    for (const Node& node : graph.nodes()) {
      const Node& twin = b.graph().add_node(node.op(), copied(node.inputs()), node.origin());
      for (size_t i = 0; i < node.outputs().size(); ++i) copies[node.output(i)] = twin.output(i);
    }
    return copied(results_);
  }

  Outcome outcome;
  std::exception_ptr failure;

 private:
  /// With 0 for the sizes that only this side defines.
  Type outside(Type type) const {
    for (const Node& node : subgraph_.graph()->nodes()) {
      for (const std::string& symbol : defined_symbols(node.op())) {
        std::ranges::replace_if(type.shape, [&](const Dim& size) { return symbols_in({size}).contains(symbol); }, 0);
      }
    }
    return type;
  }

  GraphMachine& m_;
  Subgraph subgraph_;
  Memory memory_;
  Values results_;
};

void expect_alike(const Item& a, const Item& b) {
  if (is_uninitialized(a) || is_uninitialized(b)) return;
  const Type x = type_of_leaf(a);
  const Type y = type_of_leaf(b);
  if (x.dtype != y.dtype || x.rank() != y.rank() || a.is<TensorRef>() != b.is<TensorRef>()) {
    throw unsupported("the sides of a branch give {} and {}", describe(x), describe(y));
  }
}

Items select_numbers(GraphMachine& m, Value* condition, const OpenBranch& open) {
  const Outcome yes = m.heap().speculate(open.if_true.run);
  const Outcome no = m.heap().speculate(open.if_false.run);
  return commit(m, merge(m, yes, no, [&](const Item& a, const Item& b) {
                  const Item& known = is_uninitialized(a) ? b : a;
                  if (!known.number_type()) throw unsupported("only numbers are selected");
                  if (is_uninitialized(a) || is_uninitialized(b)) return known;
                  expect_alike(a, b);
                  return make_number(m.memory(), m.builder().select(condition, m.read(a), m.read(b)));
                }));
}

/// Makes a run fail unless the condition is `wanted`.
void add_check(Builder& b, Value* condition, bool wanted, const std::exception_ptr& failure) {
  const Branch pass = [](Builder&, const Capture&) { return Values(); };
  const Branch fail = [&](Builder&, const Capture&) -> Values {
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      throw invalid("{}", error.what());
    }
  };
  b.set_origin({});  // The message has its place.
  conditional(b, condition, wanted ? pass : fail, wanted ? fail : pass);
}

Items join_trials(GraphMachine& m, Value* condition, Trial& yes, Trial& no) {
  // Merging twice meets the same pairs in the same order: first to collect them, then to put the node's outputs there.
  merge(m, yes.outcome, no.outcome, [&](const Item& a, const Item& b) {
    expect_alike(a, b);
    yes.give(a, b, no);
    no.give(b, a, yes);
    return None();
  });
  std::vector<StorageRef> written = yes.written();
  std::ranges::copy_if(no.written(), std::back_inserter(written),
                       [&](const StorageRef& storage) { return std::ranges::count(yes.written(), storage) == 0; });
  for (const StorageRef& storage : written) {
    yes.give(storage);
    no.give(storage);
  }

  Values outputs;
  if (yes.has_effect() || no.has_effect()) {
    m.builder().set_origin({});  // The nodes inside have their places.
    outputs =
        conditional(m.builder(), condition, std::bind_front(&Trial::copy, &yes), std::bind_front(&Trial::copy, &no));
  }
  auto next = outputs.begin();
  Items results = commit(m, merge(m, yes.outcome, no.outcome, [&](const Item& a, const Item& b) -> Item {
                           if (a.number_type() || b.number_type()) return make_number(m.memory(), *next++);
                           TensorRef tensor = m.memory().create(*next++);
                           for (const TensorRef* source : {a.as<TensorRef>(), b.as<TensorRef>()}) {
                             if (source != nullptr) m.aliases().link(tensor.storage(), source->storage());
                           }
                           return tensor;
                         }));
  for (const StorageRef& storage : written) m.memory().store(storage, *next++);
  return results;
}

std::variant<Items, bool> build_both(GraphMachine& m, Value* condition, const OpenBranch& open) {
  // Once one side is known to fail, the other runs in line. So the likely one to fail is tried first.
  const bool first_side = !open.if_false.raises;
  Trial first(m, first_side ? open.if_true : open.if_false);
  if (first.failure) {
    add_check(m.builder(), condition, !first_side, first.failure);
    return !first_side;
  }
  Trial second(m, first_side ? open.if_false : open.if_true);
  if (second.failure) {
    add_check(m.builder(), condition, first_side, second.failure);
    return first_side;
  }
  return first_side ? join_trials(m, condition, first, second) : join_trials(m, condition, second, first);
}

}  // namespace

std::variant<Items, bool> GraphMachine::branch(const OpenBranch& open) {
  Value* condition = to_scalar(memory(), open.condition, DType::kBool);
  Specialization& given = *builder().specialization();
  const std::optional<Dim> formula = formula_of(condition, root_.builder().graph());
  if (formula && given.example.empty() && open.if_true.raises != open.if_false.raises) {
    // Inputs that break the assumption get a build of their own, which raises the model's error.
    given.assumptions.sizes.push_back({*formula, open.if_false.raises ? 1 : 0});
    return open.if_false.raises;
  }
  const bool is_decided = condition->dependence() == Dependence::kNothing || (formula && !given.example.empty());
  if (!is_decided && strategy_ != Strategy::kTraced) {
    has_left_open_ = true;
    try {
      if (open.is_light) return select_numbers(*this, condition, open);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kLimit) throw;
    }
    try {
      return build_both(*this, condition, open);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
    }
    if (const auto usual = !formula && work() > kMaxReplayedWork ? value_unless_empty(condition) : std::nullopt) {
      const Error refusal =
          unsupported("a tensor is empty, and for that the model changes a rank, which is not supported");
      add_check(builder(), condition, *usual, std::make_exception_ptr(refusal));
      return *usual;
    }
  }
  return builder().assume_constant(condition, "the choice of a branch").to_vector<int64_t>().at(0) != 0;
}

}  // namespace stretto::torch::script
