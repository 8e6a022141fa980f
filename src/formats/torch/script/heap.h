// The lists and dicts of a running model, whose changes can be tried out and taken back.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "formats/torch/aten/item.h"

namespace stretto::torch::script {

using Entries = std::vector<std::pair<Item, Item>>;

/// What identifies a list, a dict or a tuple. Null for anything else.
const void* identity(const Item& item);

/// What some code gave, and what it would change.
struct Outcome {
  struct Edit {
    Item container;
    Item contents;  ///< Another list or dict, which holds what the container then does.
  };

  Items results;
  std::vector<Edit> edits;  ///< To the containers that are older than `start`.
  size_t start = SIZE_MAX;  ///< The heap's age when the code began.

  /// The container as the code left it.
  const Item& contents_of(const Item& container) const;
};

class Heap {
 public:
  Heap() = default;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  /// Empties every container, so that neither a cycle leaks nor a long chain is freed by recursion.
  ~Heap();

  /// Takes note of a container that nothing else refers to yet. Anything else passes through.
  Item adopt(Item item);
  Dict make_dict();

  size_t age() const { return owned_.size(); }
  bool was_made_since(const Item& container, size_t age) const;

  /// Every change goes through these.
  Items& edit(const List& list);
  Entries& edit(const Dict& dict);
  void assign(const Item& container, const Item& contents);
  /// Replaces the contents with a Hidden.
  void hide(const Item& container);
  /// Makes any later change an unsupported error.
  void freeze(const Item& container) { frozen_.insert(identity(container)); }

  /// Runs the code, and undoes its changes even if it throws.
  Outcome speculate(const std::function<Items()>& code);
  bool is_speculating() const { return journal_ != nullptr; }

 private:
  void record(const Item& container);

  Items owned_;
  std::unordered_map<const void*, size_t> births_;
  std::unordered_set<const void*> frozen_;
  Outcome* journal_ = nullptr;  ///< Holds the old contents while the code runs.
};

}  // namespace stretto::torch::script
