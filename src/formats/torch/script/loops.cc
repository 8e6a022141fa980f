// The part of the GraphMachine that turns a loop into an op::Loop.
//
// The loop carries only what it changes: variables, attributes, elements of containers, and tensors that it writes to.
// Those are found by building the body, and starting again whenever it changes something that was taken to be fixed.
#include <algorithm>

#include "formats/torch/script/builtins.h"
#include "formats/torch/script/graph_machine.h"
#include "formats/torch/script/merge.h"
#include "ir/composites/control_flow.h"
#include "ir/composites/shapes.h"

namespace stretto::torch::script {
namespace {

/// Marks the place of a carried value.
struct Slot : Object {
  explicit Slot(size_t position) : index(position) {}

  size_t index;
};

struct StartAgain : std::exception {};

class LoopBuilder {
 public:
  LoopBuilder(GraphMachine& m, const OpenLoop& open)
      : m_(m), outer_(m.memory()), open_(open), initial_{open.initial}, pattern_{open.initial, {}, m.heap().age()} {}

  Items build() {
    Builder& b = m_.builder();
    Value* limit = open_.count.is<None>() ? nullptr : to_scalar(outer_, open_.count, DType::kI64);
    Value* go_on = open_.go_on.is<None>() ? nullptr : to_scalar(outer_, open_.go_on, DType::kBool);
    while (true) {
      Values initial;
      for (const Carried& value : carried_) initial.push_back(value.initial);
      for (const StorageRef& storage : written_) initial.push_back(outer_.load(storage));
      try {
        b.set_origin({});
        return finish(stretto::loop(b, limit, go_on, initial, std::bind_front(&LoopBuilder::iterate, this)));
      } catch (const StartAgain&) {  // NOLINT(bugprone-empty-catch): with more that varies.
      }
    }
  }

 private:
  struct Carried {
    Value* initial;
    bool is_number;
    std::set<StorageRef> sources;  ///< The tensors that it may stand for.
  };
  /// A list that each iteration appends to. The loop stacks what is appended.
  struct Gathered {
    Item list;
    Shape shape;  ///< Of what one iteration appends, stacked.
    std::set<StorageRef> sources;
  };

  Iteration iterate(Builder& b, const Capture& capture, Value* index, const Values& values) {
    Memory inner(outer_, b, capture);
    const GraphMachine::Scope scope(m_, inner);
    Outcome outcome = m_.heap().speculate([&] {
      for (const Gathered& gathered : gathered_) m_.heap().hide(gathered.list);
      const Items state = enter(values);
      return open_.body(make_number(inner, index), state);
    });

    has_grown_ = false;
    Iteration iteration{{values.begin(), values.begin() + std::ssize(carried_)}};
    if (!open_.go_on.is<None>()) iteration.go_on = to_scalar(inner, outcome.results.back(), DType::kBool);
    std::erase_if(outcome.edits, [&](const Outcome::Edit& edit) { return is_gathered(edit); });
    pattern_ = merge(m_, pattern_, outcome,
                     [&](const Item& before, const Item& after) { return pass_on(before, after, iteration.carried); });
    for (const StorageRef& storage : inner.written()) {
      if (std::ranges::count(written_, storage) > 0) continue;
      written_.push_back(storage);
      has_grown_ = true;
    }
    // Such a write reaches what the value stands for, which only one more pass can see being read earlier in the body.
    if (has_grown_ || (writes_to_carried(values) && !std::exchange(has_rechecked_, true))) throw StartAgain();
    for (const StorageRef& storage : written_) iteration.carried.push_back(inner.load(storage));
    for (Gathered& gathered : gathered_) iteration.items.push_back(stack_appended(gathered, values));
    return iteration;
  }

  /// Sets up the state that has these values in its slots and storages, and returns its variables.
  Items enter(const Values& values) {
    slots_.clear();
    for (const Carried& carried : carried_) {
      Value* value = values[slots_.size()];
      slots_.push_back(carried.is_number ? make_number(m_.memory(), value) : copy_of(value, carried.sources));
    }
    for (size_t i = 0; i < written_.size(); ++i) m_.memory().store(written_[i], values[carried_.size() + i]);
    return commit(m_, merge(m_, initial_, pattern_, [&](const Item& /*initial*/, const Item& marked) {
                    const auto* slot = as_object<Slot>(marked);
                    return slot != nullptr ? slots_[slot->index] : marked;
                  }));
  }

  Item copy_of(Value* value, const std::set<StorageRef>& sources) {
    TensorRef tensor = m_.memory().create(value);
    for (const StorageRef& source : sources) m_.aliases().link(tensor.storage(), source);
    return tensor;
  }

  Item pass_on(const Item& before, const Item& after, Values& next) {
    if (is_uninitialized(after)) return before;
    const auto* slot = as_object<Slot>(before);
    if (slot == nullptr) return add_slot(before, after);
    Carried& carried = carried_[slot->index];
    if (carried.is_number == after.is<TensorRef>()) throw unsupported("a loop turns a number into a tensor");
    if (!carried.is_number) carried.sources.insert(after.as<TensorRef>()->storage());
    next[slot->index] = m_.read(after);
    return before;
  }

  Item add_slot(const Item& before, const Item& after) {
    const GraphMachine::Scope scope(m_, outer_);
    Type type = type_of_leaf(after);
    std::ranges::replace_if(type.shape, std::not_fn(&Dim::is_constant), 0);
    Carried& carried = carried_.emplace_back();
    carried.initial = is_uninitialized(before) ? placeholder(m_.builder(), type) : m_.read(before);
    carried.is_number = !after.is<TensorRef>();
    for (const TensorRef* source : {before.as<TensorRef>(), after.as<TensorRef>()}) {
      if (source != nullptr) carried.sources.insert(source->storage());
    }
    has_grown_ = true;
    return make_object<Slot>(carried_.size() - 1);
  }

  bool is_gathered(const Outcome::Edit& edit) {
    const auto is_it = [&](const Gathered& gathered) { return identical(gathered.list, edit.container); };
    if (std::ranges::none_of(gathered_, is_it)) {
      if (!edit.container.is<List>() || edit.contents.elements()->size() <= edit.container.elements()->size())
        return false;
      if (!identical(pattern_.contents_of(edit.container), edit.container))
        throw unsupported("a loop rewrites a growing list");
      gathered_.push_back({edit.container});
      has_grown_ = true;
    }
    appended_[identity(edit.container)] = *edit.contents.elements();
    return true;
  }

  bool writes_to_carried(const Values& values) const {
    for (size_t i = 0; i < slots_.size(); ++i) {
      const auto* tensor = slots_[i].as<TensorRef>();
      if (tensor != nullptr && m_.memory().read(*tensor) != values[i]) return true;
    }
    return false;
  }

  Value* stack_appended(Gathered& gathered, const Values& values) {
    // In PyTorch a later iteration's write would reach the element that the list already holds.
    if (writes_to_carried(values)) throw unsupported("a loop writes to what it carries");
    Values parts;
    for (const Item& item : std::span(appended_.at(identity(gathered.list))).subspan(1)) {
      const auto* tensor = item.as<TensorRef>();
      if (tensor == nullptr || std::ranges::count(written_, tensor->storage()) > 0) {
        throw unsupported("a loop can only gather tensors that it does not write to again");
      }
      gathered.sources.insert(tensor->storage());
      parts.push_back(m_.read(item));
    }
    Value* stacked = stack(m_.builder(), parts, 0);
    gathered.shape = stacked->shape();
    return stacked;
  }

  Items finish(const Iteration& last) {
    Outcome lists;
    for (size_t i = 0; const Gathered& gathered : gathered_) {
      Value* items = last.items[i++];
      if (sizes_between(items, 1, items->rank()) != gathered.shape)
        throw unsupported("a loop gathers tensors of several sizes");
      const auto* earlier = leading<Slices>(gathered.list);
      Items stacks = earlier != nullptr ? earlier->stacks : Items();
      for (const Item& item : std::span(*gathered.list.elements()).subspan(earlier != nullptr ? 1 : 0)) {
        if (!item.is<TensorRef>()) throw unsupported("a loop can only gather tensors");
        stacks.push_back(m_.call("aten::unsqueeze", {item, 0}));
      }
      stacks.push_back(copy_of(merge_axes(m_.builder(), items, 0, 2), gathered.sources));
      lists.edits.push_back({gathered.list, make_list({make_object<Slices>(std::move(stacks))})});
    }
    commit(m_, lists);
    return enter(last.carried);
  }

  GraphMachine& m_;
  Memory& outer_;
  const OpenLoop& open_;
  const Outcome initial_;
  Outcome pattern_;  ///< The state at the start of any iteration, with a Slot for each value that varies.
  std::vector<Carried> carried_;
  std::vector<StorageRef> written_;
  std::vector<Gathered> gathered_;
  bool has_rechecked_ = false;
  // Of the iteration being built.
  Items slots_;
  std::map<const void*, Items> appended_;
  bool has_grown_ = false;
};

}  // namespace

std::optional<Items> GraphMachine::loop(const OpenLoop& open) {
  if (strategy_ == Strategy::kTraced) return std::nullopt;
  has_left_open_ = true;
  try {
    return LoopBuilder(*this, open).build();
  } catch (const Error& error) {
    // Whatever is truly wrong comes up again when the iteration runs in line.
    if (error.kind() == ErrorKind::kLimit) throw;
    return std::nullopt;
  }
}

}  // namespace stretto::torch::script
