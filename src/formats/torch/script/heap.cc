#include "formats/torch/script/heap.h"

#include "base/error.h"
#include "formats/torch/script/objects.h"

namespace stretto::torch::script {
namespace {

std::shared_ptr<const void> storage_of(const Item& item) {
  if (const auto* list = item.as<List>()) return list->items;
  if (const auto* dict = item.as<Dict>()) return dict->entries;
  if (const auto* tuple = item.as<Tuple>()) return tuple->items;
  return nullptr;
}

Item shallow_copy(const Item& container) {
  if (const auto* list = container.as<List>()) return make_list(*list->items);
  return Dict{std::make_shared<Entries>(*container.as<Dict>()->entries)};
}

void swap_contents(const Outcome::Edit& edit) {
  if (const auto* list = edit.container.as<List>()) return list->items->swap(*edit.contents.as<List>()->items);
  edit.container.as<Dict>()->entries->swap(*edit.contents.as<Dict>()->entries);
}

}  // namespace

const void* identity(const Item& item) { return storage_of(item).get(); }

const Item& Outcome::contents_of(const Item& container) const {
  const void* wanted = identity(container);
  for (const Edit& edit : edits) {
    if (identity(edit.container) == wanted) return edit.contents;
  }
  return container;
}

Heap::~Heap() {
  for (const Item& item : owned_) {
    if (const auto* list = item.as<List>()) list->items->clear();
    if (const auto* dict = item.as<Dict>()) dict->entries->clear();
  }
  // A tuple holds only what is older than itself.
  while (!owned_.empty()) owned_.pop_back();
}

Item Heap::adopt(Item item) {
  if (const std::shared_ptr<const void> storage = storage_of(item); storage.use_count() == 2) {
    births_[storage.get()] = age();
    owned_.push_back(item);
  }
  return item;
}

Dict Heap::make_dict() { return *adopt(Dict{std::make_shared<Entries>()}).as<Dict>(); }

bool Heap::was_made_since(const Item& container, size_t age) const {
  const auto found = births_.find(identity(container));
  return found != births_.end() && found->second >= age;
}

void Heap::record(const Item& container) {
  if (frozen_.contains(identity(container))) {
    throw unsupported("a list or dict is changed after a branch or loop on the inputs has chosen it");
  }
  if (journal_ == nullptr || was_made_since(container, journal_->start)) return;
  if (&journal_->contents_of(container) == &container) journal_->edits.push_back({container, shallow_copy(container)});
}

Items& Heap::edit(const List& list) {
  record(list);
  return *list.items;
}

Entries& Heap::edit(const Dict& dict) {
  record(dict);
  return *dict.entries;
}

void Heap::assign(const Item& container, const Item& contents) {
  record(container);
  swap_contents({container, shallow_copy(contents)});
}

void Heap::hide(const Item& container) {
  if (const auto* list = container.as<List>()) edit(*list) = {make_object<Hidden>()};
  if (const auto* dict = container.as<Dict>()) edit(*dict) = {{make_object<Hidden>(), None()}};
}

Outcome Heap::speculate(const std::function<Items()>& code) {
  Outcome outcome{.start = age()};
  Outcome* const outer = std::exchange(journal_, &outcome);
  const auto undo = [&] {
    for (const Outcome::Edit& edit : outcome.edits) swap_contents(edit);
    journal_ = outer;
  };
  try {
    outcome.results = code();
  } catch (...) {
    undo();
    throw;
  }
  undo();
  return outcome;
}

}  // namespace stretto::torch::script
