// If and Case.
#include <algorithm>
#include <array>

#include "formats/tensorflow/operators/shared.h"
#include "formats/tensorflow/scope.h"
#include "formats/tensorflow/tensor_list.h"

namespace stretto::tensorflow {
namespace {

bool is_list(const Item& item) { return std::holds_alternative<TensorList>(item); }

bool is_supported(const Body& body) {
  return std::ranges::all_of(body.operations, [](const Operation& operation) {
    return (operation.kind == kArgument || find_converter(operation.kind) != nullptr) &&
           std::ranges::all_of(operation.bodies, is_supported);
  });
}

class Brancher {
 public:
  explicit Brancher(const Call& node)
      : node_(node),
        bodies_(node.operation().bodies),
        arguments_(node.items().begin() + 1, node.items().end()),
        assigns_(has_effects(node.operation())) {}

  /// `is_past(b, capture, k)` tells whether the branch to take comes after the first k.
  using Test = std::function<Value*(Builder&, const Capture&, size_t)>;

  Items run(Builder& b, const Test& is_past, bool is_settled) {
    if (!is_settled && std::ranges::any_of(arguments_, is_list)) agree_on_lists(b);
    const Values tensors = choose(b, {}, is_past, 0, bodies_.size());
    Items results = with_tensors(last_, tensors);
    if (assigns_) {
      Values& state = node_.scope().state();
      state = tensors_in({results.end() - std::ssize(state), results.end()});
    }
    return results;
  }

 private:
  /// The results, and then the state if a branch may change it.
  Items import(Builder& b, const Capture& capture, size_t branch) const {
    Scope scope(node_.scope().import(), bodies_[branch], b, tensors_in(capture_items(node_.scope().state(), capture)));
    Items results = scope.run(capture_items(arguments_, capture));
    if (assigns_) results.insert(results.end(), scope.state().begin(), scope.state().end());
    return results;
  }

  void agree_on_lists(const Builder& b) {
    forms_.resize(bodies_[0].results.size());
    for (size_t branch = 0; branch < bodies_.size(); ++branch) {
      Subgraph trial(b);
      try {
        const Items results = import(trial.builder(), trial.capturer(), branch);
        for (size_t i = 0; i < forms_.size(); ++i) forms_[i].admit(results[i], symbols_defined_in(*trial.graph()));
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kInvalidModel) throw;
      }
    }
  }

  /// One of the branches from `first` to `last` - 1. `reach` leads from the node's graph to that of `b`.
  Values choose(Builder& b, const Capture& reach, const Test& is_past, size_t first, size_t last) {
    if (last - first == 1) return finish(b, import(b, reach, first));
    const size_t middle = (first + last) / 2;
    const auto half = [&](size_t from, size_t to) -> Branch {
      return [&, from, to](Builder& in, const Capture& capture) {
        const Capture both = [&](Value* x) { return capture(reach ? reach(x) : x); };
        return choose(in, capture ? both : reach, is_past, from, to);
      };
    };
    return conditional(b, is_past(b, reach, middle), half(middle, last), half(first, middle));
  }

  Values finish(Builder& b, Items results) {
    for (size_t i = 0; i < forms_.size(); ++i) results[i] = forms_[i].conform(b, results[i]);
    for (size_t i = 0; i < std::min(results.size(), last_.size()); ++i) {
      const auto* handle = std::get_if<Handle>(&results[i]);
      const auto* other = std::get_if<Handle>(&last_[i]);
      const auto* list = std::get_if<TensorList>(&results[i]);
      const auto* other_list = std::get_if<TensorList>(&last_[i]);
      if (handle != nullptr && other != nullptr && handle->stored != other->stored) {
        throw unsupported("the branches give different variables");
      }
      if (list != nullptr && other_list != nullptr && list->stacked == nullptr && other_list->stacked == nullptr &&
          list->reserved != other_list->reserved) {
        throw unsupported("the branches give lists of different lengths to which nothing was written");
      }
    }
    last_ = std::move(results);
    return tensors_in(last_);
  }

  const Call& node_;
  const std::vector<Body>& bodies_;
  Items arguments_;
  bool assigns_;
  std::vector<ListForm> forms_;
  Items last_;  ///< The results of the branch that was imported last, for their kinds.
};

/// An input such as `is_training` steers every norm and dropout of a network, and its other branch may be one that
/// cannot be imported. The graph is then built for the value that the input has.
Value* settle_flag(Builder& b, const Call& node, Value* condition) {
  const Value* origin = condition;
  while (origin->producer() != nullptr && origin->producer()->as<op::Reshape>() != nullptr) {
    origin = origin->producer()->input(0);
  }
  if (origin->producer() != nullptr || origin->name().empty() || std::ranges::count(node.scope().state(), origin) > 0)
    return condition;
  const bool is_first_use = node.scope().import().flags.insert(origin->name()).second;
  if (is_first_use && b.specialization()->example.empty() &&
      std::ranges::all_of(node.operation().bodies, is_supported)) {
    return condition;
  }
  return b.constant(b.assume_constant(condition, "the choice between training and inference"));
}

Items if_else(Builder& b, const Call& node) {
  Value* condition = settle_flag(b, node, truth_of(b, node.input(0)));
  const auto is_past = [&](Builder&, const Capture&, size_t) { return condition; };
  return Brancher(node).run(b, is_past, condition->dependence() == Dependence::kNothing);
}

/// An index out of range takes the last branch.
Items switch_case(Builder& b, const Call& node) {
  Value* index = node.scalar(0);
  const auto is_past = [&](Builder& in, const Capture& reach, size_t count) {
    Value* own = reach ? reach(index) : index;
    return in.max(in.less(own, 0), in.less_equal(static_cast<double>(count), own));
  };
  return Brancher(node).run(b, is_past, index->dependence() == Dependence::kNothing);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"If", if_else},
    {"Case", switch_case},
    {"While", while_loop},
});

}  // namespace

Value* truth_of(Builder& b, Value* x) {
  return x->rank() == 0 ? b.cast(x, DType::kBool) : b.size(is_less(0, product(x->shape())), DType::kBool);
}

Operators control_flow_operators() { return kOperators; }

}  // namespace stretto::tensorflow
