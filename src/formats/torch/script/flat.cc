#include "formats/torch/script/flat.h"

#include <algorithm>

#include "base/error.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

/// In a layout each is followed by one number, which for text and containers is their length, and then by their parts.
enum class Tag { kLeaf, kNumber, kNone, kDevice, kString, kGlobal, kList, kTuple, kDict, kModule, kInstance };

class Flattener {
 public:
  explicit Flattener(Machine& m) : m_(m) {}

  void add(const Item& value) {
    const Machine::Descent descent(m_);
    if (value.is<None>() || value.is<Device>()) return put(value.is<None>() ? Tag::kNone : Tag::kDevice, 0);
    if (const auto* string = value.as<std::string>()) return put_text(Tag::kString, *string);
    if (const auto* global = as_object<Global>(value)) return put_text(Tag::kGlobal, global->name);
    if (const auto* instance = as_object<Instance>(value)) return add_instance(*instance);
    if (const Items* items = value.elements()) {
      put(value.is<List>() ? Tag::kList : Tag::kTuple, std::ssize(*items));
      for (const Item& item : *items) add(item);
    } else if (const auto* dict = value.as<Dict>()) {
      put(Tag::kDict, std::ssize(*dict->entries));
      for (const auto& [key, item] : *dict->entries) {
        add(key);
        add(item);
      }
    } else {
      put(value.number_type() ? Tag::kNumber : Tag::kLeaf, static_cast<int64_t>(value.number_type().value_or(DType())));
      flat.leaves.push_back(value);
    }
  }

  Flat flat;

 private:
  void put(Tag tag, int64_t number) { flat.layout.insert(flat.layout.end(), {static_cast<int64_t>(tag), number}); }

  void put_text(Tag tag, std::string_view characters) {
    m_.spend(characters.size() / 4);
    put(tag, std::ssize(characters));
    flat.layout.insert(flat.layout.end(), characters.begin(), characters.end());
  }

  void add_instance(const Instance& instance) {
    if (instance.number) return put(Tag::kModule, static_cast<int64_t>(*instance.number));
    put_text(Tag::kInstance, instance.type.name);
    add(instance.attributes);
  }

  Machine& m_;
};

/// Reads only layouts that a Flattener has written.
class Unflattener {
 public:
  Unflattener(Module& module, IntSpan layout, const std::function<Item(std::optional<DType>)>& next_leaf)
      : module_(module), rest_(layout), next_leaf_(next_leaf) {}

  Item next() {
    const IntSpan head = take(2);
    const int64_t number = head[1];
    Heap& heap = module_.machine().heap();
    switch (static_cast<Tag>(head[0])) {
      case Tag::kLeaf: return next_leaf_(std::nullopt);
      case Tag::kNumber: return next_leaf_(static_cast<DType>(number));
      case Tag::kNone: return None();
      case Tag::kDevice: return Device();
      case Tag::kString: return take_text(number);
      case Tag::kGlobal: return make_object<Global>(take_text(number));
      case Tag::kList: return heap.adopt(make_list(take_items(number)));
      case Tag::kTuple: return heap.adopt(make_tuple(take_items(number)));
      case Tag::kDict: return take_dict(number);
      case Tag::kModule: return module_.instances().at(number);
      case Tag::kInstance: break;
    }
    const Class& type = module_.library().classes.at(take_text(number));
    return make_object<Instance>(type, take_dict(take(2)[1]));
  }

 private:
  IntSpan take(size_t count) {
    if (count > rest_.size()) throw internal_error("the layout of a variable ends too soon");
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::string take_text(int64_t length) {
    const IntSpan characters = take(length);
    return {characters.begin(), characters.end()};
  }

  Items take_items(int64_t count) {
    Items items;
    while (std::ssize(items) < count) items.push_back(next());
    return items;
  }

  Dict take_dict(int64_t count) {
    const Items items = take_items(2 * count);
    Dict dict = module_.machine().heap().make_dict();
    for (size_t i = 0; i < items.size(); i += 2) set_entry(module_.machine(), dict, items[i], items[i + 1]);
    return dict;
  }

  Module& module_;
  IntSpan rest_;
  const std::function<Item(std::optional<DType>)>& next_leaf_;
};

}  // namespace

Flat flatten(Machine& m, const Item& value) {
  Flattener flattener(m);
  flattener.add(value);
  return std::move(flattener.flat);
}

Item unflatten(Module& module, IntSpan layout, const std::function<Item(std::optional<DType>)>& next_leaf) {
  return Unflattener(module, layout, next_leaf).next();
}

Snapshot::Snapshot(const Module& module) : module_(module) {
  for (const Item& object : module.instances()) {
    const Instance& instance = *as_object<Instance>(object);
    for (const auto& [key, value] : *instance.attributes.entries) {
      if (key.is<std::string>()) values_[{*instance.number, *key.as<std::string>()}] = flatten(module.machine(), value);
    }
  }
}

std::set<Attribute> Snapshot::changed() const {
  const Snapshot now(module_);
  std::set<Attribute> attributes;
  for (const auto& [attribute, before] : values_) {
    const auto after = now.values_.find(attribute);
    if (after == now.values_.end() || after->second.layout != before.layout ||
        !std::ranges::equal(after->second.leaves, before.leaves, identical)) {
      attributes.insert(attribute);
    }
  }
  return attributes;
}

}  // namespace stretto::torch::script
