#include "formats/torch/script/merge.h"

#include <algorithm>

#include "formats/torch/script/builtins.h"
#include "formats/torch/script/copy_cost.h"

namespace stretto::torch::script {
namespace {

/// Whether it means the same anywhere in the graph.
bool is_plain(const Item& item) {
  return is_constant_number(item) || item.is<None>() || item.is<std::string>() || item.is<Device>() ||
         is_uninitialized(item) || as_object<Global>(item) != nullptr;
}

bool has_all_in_sight(const Item& sequence) {
  return leading<Hidden>(sequence) == nullptr && leading<Slices>(sequence) == nullptr;
}

/// Of the same kind, length and keys.
bool are_alike(const Item& a, const Item& b) {
  if (a.variant().index() != b.variant().index()) return false;
  if (a.elements() != nullptr) {
    return a.elements()->size() == b.elements()->size() && has_all_in_sight(a) && has_all_in_sight(b);
  }
  const auto key = &Entries::value_type::first;
  return a.is<Dict>() && std::ranges::equal(*a.as<Dict>()->entries, *b.as<Dict>()->entries, identical, key, key);
}

class Merger {
 public:
  Merger(Machine& m, const Outcome& a, const Outcome& b, const JoinLeaves& join, Sharing sharing)
      : m_(m), a_(a), b_(b), join_(join), sharing_(sharing) {}

  Outcome run() {
    Outcome merged{.start = std::min(a_.start, m_.heap().age())};
    for (size_t i = 0; i < a_.results.size(); ++i) merged.results.push_back(values(a_.results[i], b_.results[i]));
    for (const Outcome* side : {&a_, &b_}) {
      for (const auto& [container, unused] : side->edits) {
        if (&merged.contents_of(container) != &container) continue;
        merged.edits.push_back({container, contents(a_.contents_of(container), b_.contents_of(container))});
      }
    }
    return merged;
  }

 private:
  Item values(const Item& a, const Item& b) {
    const Machine::Descent descent(m_);
    m_.spend(copy_cost(a) + copy_cost(b));
    if (identical(a, b)) return a;
    if (is_uninitialized(b) && is_outside(a, a_)) return a;
    if (is_uninitialized(a) && is_outside(b, b_)) return b;
    if (as_object<Instance>(a) != nullptr || as_object<Instance>(b) != nullptr) return instances(a, b);
    Item merged = contents(a_.contents_of(a), b_.contents_of(b));
    if (sharing_ == Sharing::kGuard && (is_older(a, a_) || is_older(b, b_))) {
      for (const Item& container : {a, b, merged}) m_.heap().freeze(container);
    }
    return merged;
  }

  bool is_older(const Item& item, const Outcome& side) const {
    if (const auto* instance = as_object<Instance>(item)) return is_older(instance->attributes, side);
    return (item.is<List>() || item.is<Dict>()) && !m_.heap().was_made_since(item, side.start);
  }
  bool is_outside(const Item& item, const Outcome& side) const { return is_plain(item) || is_older(item, side); }

  // Two modules are never one, even if they hold the same.
  Item instances(const Item& a, const Item& b) {
    const auto* x = as_object<Instance>(a);
    const auto* y = as_object<Instance>(b);
    const auto can_merge = [](const Instance* instance, const Item& item) {
      return instance != nullptr ? !instance->number : is_uninitialized(item);
    };
    if (!can_merge(x, a) || !can_merge(y, b) || (x != nullptr && y != nullptr && &x->type != &y->type)) {
      return join_(a, b);
    }
    Item attributes = values(x != nullptr ? x->attributes : a, y != nullptr ? y->attributes : b);
    if (!attributes.is<Dict>()) return attributes;
    return make_object<Instance>((x != nullptr ? x : y)->type, *attributes.as<Dict>());
  }

  Item contents(const Item& a, const Item& b) {
    const Item& model = is_uninitialized(a) ? b : a;
    const bool is_one_sided = is_uninitialized(a) || is_uninitialized(b);
    if (!are_alike(model, is_one_sided ? model : b)) return join_(a, b);
    const auto part = [](const Item& whole, size_t i) -> const Item& {
      if (const auto* dict = whole.as<Dict>()) return (*dict->entries)[i].second;
      return whole.elements() != nullptr ? (*whole.elements())[i] : whole;
    };
    if (const auto* dict = model.as<Dict>()) {
      Dict merged = m_.heap().make_dict();
      for (size_t i = 0; i < dict->entries->size(); ++i) {
        merged.entries->emplace_back((*dict->entries)[i].first, values(part(a, i), part(b, i)));
      }
      return merged;
    }
    Items items;
    for (size_t i = 0; i < model.elements()->size(); ++i) items.push_back(values(part(a, i), part(b, i)));
    if (model.is<List>()) return m_.heap().adopt(make_list(std::move(items)));
    return m_.heap().adopt(Tuple{std::make_shared<const Items>(std::move(items)), model.as<Tuple>()->fields});
  }

  Machine& m_;
  const Outcome& a_;
  const Outcome& b_;
  const JoinLeaves& join_;
  Sharing sharing_;
};

}  // namespace

Outcome merge(Machine& m, const Outcome& a, const Outcome& b, const JoinLeaves& join, Sharing sharing) {
  return Merger(m, a, b, join, sharing).run();
}

Items commit(Machine& m, const Outcome& outcome) {
  for (const auto& [container, contents] : outcome.edits) {
    if (identity(contents) != nullptr) {
      m.heap().assign(container, contents);
    } else {
      m.heap().hide(container);
    }
  }
  return outcome.results;
}

bool is_uninitialized(const Item& item) { return as_object<Uninitialized>(item) != nullptr; }

}  // namespace stretto::torch::script
