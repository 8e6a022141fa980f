// While. Its variables are sorted by what they do, so that the usual loop becomes one that runs a known number of
// times, carries only its state and stacks its outputs. That is fast, and is the form in which passes know a cell.
#include <algorithm>
#include <array>

#include "formats/tensorflow/operators/shared.h"
#include "formats/tensorflow/scope.h"
#include "formats/tensorflow/tensor_list.h"
#include "ir/composites/shapes.h"

namespace stretto::tensorflow {
namespace {

enum class Role {
  kFixed,     ///< It is unused, or the same in every iteration.
  kCounter,   ///< It goes up by 1 from a known start.
  kEachItem,  ///< It is a list that gains an element in each iteration.
  kLastItem,  ///< It is a list of one element, which each iteration replaces.
  kCarried,
};

size_t use_count(const Body& body, Edge edge) {
  size_t count = std::ranges::count(body.results, edge);
  for (const Operation& operation : body.operations) count += std::ranges::count(operation.inputs, edge);
  return count;
}

/// Whether the list is used only in ways that need all its elements to have one shape.
bool is_only_stacked(const Body& body, Edge list) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"TensorListStack", "TensorListLength", "TensorArrayGatherV3", "TensorArraySizeV3"});
  return std::ranges::count(body.results, list) == 0 &&
         std::ranges::all_of(body.operations, [&](const Operation& user) {
           return std::ranges::count(user.inputs, list) == 0 || std::ranges::count(kKinds, user.kind) > 0;
         });
}

class LoopImporter {
 public:
  LoopImporter(Builder& b, const Call& node)
      : b_(b),
        outer_(node.scope()),
        place_(&node.operation() - outer_.body().operations.data()),
        condition_(node.operation().bodies[0]),
        step_(node.operation().bodies[1]),
        initial_(node.items()),
        assigns_(has_effects(node.operation())),
        forms_(initial_.size()) {
    for (size_t i = 0; i < initial_.size(); ++i) roles_.push_back(role_of(i));
    for (size_t i = 0; i < initial_.size(); ++i) collect_if_possible(i);
  }

  Items run() {
    Scope first(outer_.import(), condition_, b_, outer_.state());
    Value* go_on = truth_of(b_, expect_tensor(first.run(initial_)[0], "the condition"));
    outer_.state() = first.state();
    if (!has_effects(condition_)) trips_ = trip_count(first, condition_.results[0], 0);
    for (size_t i = 0; i < initial_.size(); ++i) forms_[i].admit(initial_[i], {});

    // The first iteration may be what shows the form of a list, and then the loop is built again.
    const auto body = [&](Builder& in, const Capture& capture, Value* index, const Values& carried) {
      return iterate(in, capture, index, carried);
    };
    for (;; b_.graph().erase(b_.graph().nodes().back())) {
      forms_changed_ = false;
      carried_ = carried_items(b_, initial_, outer_.state());
      const Iteration end = trips_ ? loop(b_, b_.size(*trips_), nullptr, tensors_in(carried_), body)
                                   : loop(b_, nullptr, go_on, tensors_in(carried_), body);
      if (!forms_changed_) return finish(end);
    }
  }

 private:
  // ---- What the variables do ----

  bool is_variable(Edge edge, size_t i) const { return edge && edge == Edge{step_.arguments[i]}; }

  std::optional<Dim> start_of(size_t i) const {
    const auto* start = std::get_if<Value*>(&initial_[i]);
    if (start == nullptr || (*start)->rank() != 0 || !is_integer((*start)->dtype())) return std::nullopt;
    const std::optional<Shape> known = known_sizes(*start);
    return known ? std::optional(known->at(0)) : std::nullopt;
  }

  Role role_of(size_t i) const {
    const Edge result = step_.results[i];
    if (!result || is_variable(result, i)) return Role::kFixed;
    const Operation& sum = step_[result];
    const bool counts = (sum.kind == "Add" || sum.kind == "AddV2") && is_variable(sum.input(0), i) &&
                        integers_at(step_, sum.input(1)) == Ints{1} && start_of(i);
    return counts ? Role::kCounter : Role::kCarried;
  }

  /// Where a list only collects, the step is made to return the element instead.
  void collect_if_possible(size_t i) {
    const auto* list = std::get_if<TensorList>(&initial_[i]);
    if (list == nullptr || list->stacked != nullptr || roles_[i] != Role::kCarried) return;
    const Edge result = step_.results[i];
    Operation& write = step_.operations[result.operation];
    const Edge target = write.input(write.kind == "TensorArrayWriteV3" ? 3 : 0);
    if (!is_variable(target, i) || use_count(step_, target) != 1 || use_count(step_, result) != 1 ||
        condition_.arguments[i] != kNone || !is_only_stacked(outer_.body(), {place_, i})) {
      return;
    }
    const bool sets = write.kind == "TensorListSetItem" || write.kind == "TensorArrayWriteV3";
    const size_t index = step_.argument_of(write.input(1));
    if (sets ? index != kNone && roles_[index] == Role::kCounter && start_of(index) == Dim(0)
             : write.kind == "TensorListPushBack" && list->reserved == 0) {
      roles_[i] = Role::kEachItem;
    } else if (sets && list->reserved == 1 && integers_at(step_, write.input(1)) == Ints{0}) {
      roles_[i] = Role::kLastItem;
    } else {
      return;
    }
    step_.results[i] = write.input(sets ? 2 : 1);
    write = {.kind = std::string(kArgument)};
  }

  bool is_fixed(Edge edge) const {
    std::vector<bool> needed(edge.operation + 1);
    needed.back() = true;
    for (size_t index = needed.size(); index-- > 0;) {
      if (!needed[index]) continue;
      const Operation& operation = condition_.operations[index];
      const size_t variable = condition_.argument_of({index});
      if (variable != kNone && roles_[variable] != Role::kFixed) return false;
      if (assigns_ &&
          (is_resource(operation.kind) || (variable != kNone && std::holds_alternative<Handle>(initial_[variable])))) {
        return false;
      }
      for (const Edge input : operation.inputs) {
        if (input) needed[input.operation] = true;
      }
    }
    return true;
  }

  /// Known where the condition only compares counters with fixed bounds. `first` has imported it for the start.
  std::optional<Dim> trip_count(const Scope& first, Edge condition, int depth) {
    constexpr int kMaxDepth = 4;
    const Operation& test = condition_[condition];
    if (test.kind == "LogicalAnd" && depth < kMaxDepth) {
      const std::optional<Dim> one = trip_count(first, test.input(0), depth + 1);
      const std::optional<Dim> other = one ? trip_count(first, test.input(1), depth + 1) : std::nullopt;
      return one && other ? std::optional(min(*one, *other)) : std::nullopt;
    }
    const size_t counter = condition_.argument_of(test.input(0));
    if (test.kind != "Less" || counter == kNone || roles_[counter] != Role::kCounter || !is_fixed(test.inputs[1])) {
      return std::nullopt;
    }
    Value* bound = expect_tensor(first.find(test.inputs[1]), "the bound");
    if (bound->rank() != 0) return std::nullopt;
    const Dim count = b_.read_sizes(bound).at(0) - start_of(counter).value_or(0);
    return is_natural(b_, count) ? count : max(count, 0);
  }

  // ---- Building ----

  bool is_carried(size_t i) const { return roles_[i] == Role::kCarried || (roles_[i] == Role::kCounter && !trips_); }
  bool collects(size_t i) const { return roles_[i] == Role::kEachItem || roles_[i] == Role::kLastItem; }

  Items carried_items(Builder& b, const Items& variables, const Values& state) const {
    Items items;
    for (size_t i = 0; i < variables.size(); ++i) {
      if (is_carried(i)) items.push_back(forms_[i].conform(b, variables[i]));
    }
    if (assigns_) items.insert(items.end(), state.begin(), state.end());
    return items;
  }

  /// The reverse: puts the carried tensors in their places.
  void distribute(const Values& tensors, Items& variables, Values& state) const {
    const Items items = with_tensors(carried_, tensors);
    auto next = items.begin();
    for (size_t i = 0; i < variables.size(); ++i) {
      if (is_carried(i)) variables[i] = *next++;
    }
    if (assigns_) state = tensors_in({next, items.end()});
  }

  Value* counter_after(Builder& b, size_t i, Value* iterations) const {
    const Dim start = start_of(i).value_or(0);
    return b.cast(start == 0 ? iterations : b.add(iterations, b.size(start)), std::get<Value*>(initial_[i])->dtype());
  }

  /// Takes note of the lists that an iteration passes on, and of the sizes that are its own.
  void admit(const Builder& in, const Items& next, const Values& carried) {
    SymbolSet inner = symbols_defined_in(in.graph());
    const Values starts = tensors_in(carried_);
    for (size_t i = 0; i < carried.size(); ++i) {
      for (int64_t axis = 0; axis < carried[i]->rank(); ++axis) {
        if (carried[i]->size(axis) != starts[i]->size(axis)) carried[i]->size(axis).collect_symbols(inner);
      }
    }
    for (size_t i = 0; i < next.size(); ++i) {
      if (!is_carried(i)) continue;
      forms_changed_ |= forms_[i].admit(next[i], inner);
      const auto* list = std::get_if<TensorList>(&next[i]);
      const auto* start = std::get_if<TensorList>(&initial_[i]);
      const auto* handle = std::get_if<Handle>(&next[i]);
      const auto* start_handle = std::get_if<Handle>(&initial_[i]);
      if ((list != nullptr && start != nullptr && list->stacked == nullptr && list->reserved != start->reserved) ||
          (handle != nullptr && (start_handle == nullptr || handle->stored != start_handle->stored))) {
        throw unsupported("the loop replaces a variable's handle, or resizes a list without writing to it");
      }
    }
  }

  Iteration iterate(Builder& in, const Capture& capture, Value* index, const Values& carried) {
    Items variables(initial_.size());
    for (size_t i = 0; i < variables.size(); ++i) {
      if (roles_[i] == Role::kFixed) variables[i] = capture_items(Items(1, initial_[i]), capture)[0];
      if (roles_[i] == Role::kCounter && trips_) variables[i] = counter_after(in, i, index);
    }
    Values state = assigns_ ? Values() : tensors_in(capture_items(outer_.state(), capture));
    distribute(carried, variables, state);
    Scope step(outer_.import(), step_, in, state);
    Items next = step.run(variables);
    admit(in, next, carried);
    if (forms_changed_) return {carried};

    Iteration iteration;
    for (size_t i = 0; i < next.size(); ++i) {
      if (collects(i)) iteration.items.push_back(expect_tensor(next[i], "an element of a list"));
      if (roles_[i] == Role::kFixed) next[i] = variables[i];
    }
    Scope test(outer_.import(), condition_, in, step.state());
    if (!trips_) iteration.go_on = truth_of(in, expect_tensor(test.run(next)[0], "the condition"));
    iteration.carried = tensors_in(carried_items(in, next, test.state()));
    return iteration;
  }

  Items finish(const Iteration& end) {
    Items results = initial_;
    distribute(end.carried, results, outer_.state());
    auto items = end.items.begin();
    for (size_t i = 0; i < results.size(); ++i) {
      if (roles_[i] == Role::kCounter && trips_) results[i] = counter_after(b_, i, b_.size(*trips_));
      if (!collects(i)) continue;
      const auto& list = std::get<TensorList>(initial_[i]);
      Value* rows = *items++;
      if (roles_[i] == Role::kLastItem) rows = slice_range(b_, rows, 0, -1, kMaxSize);
      results[i] = resized(b_, with_rows(list, rows), max(list.reserved, rows->size(0)));
    }
    return results;
  }

  Builder& b_;
  Scope& outer_;
  size_t place_;
  const Body& condition_;
  Body step_;
  const Items& initial_;
  bool assigns_;
  std::vector<Role> roles_;
  std::optional<Dim> trips_;
  std::vector<ListForm> forms_;
  bool forms_changed_ = false;
  Items carried_;  ///< As they enter the loop.
};

}  // namespace

Items while_loop(Builder& b, const Call& node) { return LoopImporter(b, node).run(); }

}  // namespace stretto::tensorflow
