// The builtins on dicts.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/copy_cost.h"

namespace stretto::torch::script {
namespace {

/// Keys are constants, or tensors, which count by their identity.
Item settle_key(Machine& m, const Item& key) {
  if (as_object<Message>(key) != nullptr) return text(m, key);
  const bool is_open = as_object<Unknown>(key) != nullptr || (key.number_type() && !is_constant_number(key));
  return is_open ? m.settle(key, "the key of a dict") : key;
}

/// The number of entries, where the key is absent.
size_t locate(Machine& m, const Item& dict, const Item& key) {
  const Entries& all = entries(m, dict);
  const Item wanted = settle_key(m, key);
  m.spend(all.size() / 32);
  return std::ranges::find_if(all, [&](const auto& entry) { return identical(entry.first, wanted); }) - all.begin();
}

Item get(Machine& m, const Items& in) {
  if (const Item* value = find_entry(m, in[0], in[1])) return *value;
  throw invalid("the dict has no key \"{}\"", display(m, in[1]));
}

Item get_or(Machine& m, const Items& in) {
  const Item* value = find_entry(m, in[0], in[1]);
  return value != nullptr ? *value : in.size() > 2 ? in[2] : None();
}

Item set(Machine& m, const Items& in) {
  set_entry(m, in[0], in[1], in[2]);
  return None();
}

Item set_default(Machine& m, const Items& in) {
  if (find_entry(m, in[0], in[1]) == nullptr) set(m, in);
  return get(m, in);
}

Item pop(Machine& m, const Items& in) {
  if (in.size() > 2 && find_entry(m, in[0], in[1]) == nullptr) return in[2];
  Item value = get(m, in);
  const auto index = static_cast<int64_t>(locate(m, in[0], in[1]));
  Entries& all = m.heap().edit(*in[0].as<Dict>());
  all.erase(all.begin() + index);
  return value;
}

// TorchScript's takes the oldest entry, where Python's takes the newest.
Item pop_item(Machine& m, const Items& in) {
  if (entries(m, in[0]).empty()) throw invalid("the dict is empty");
  const Item key = entries(m, in[0]).front().first;
  return make_tuple({key, pop(m, {in[0], key})});
}

Item update(Machine& m, const Items& in) {
  for (const auto& [key, value] : Entries(entries(m, in[1]))) set_entry(m, in[0], key, value);
  return None();
}

Item clear(Machine& m, const Items& in) {
  entries(m, in[0]);
  m.heap().edit(*in[0].as<Dict>()).clear();
  return None();
}

template <typename Function>
Item list_of(Machine& m, const Item& dict, const Function& function) {
  m.spend(entries(m, dict).size());
  Items items;
  for (const auto& [key, value] : entries(m, dict)) {
    m.spend(copy_cost(key) + copy_cost(value));
    items.push_back(function(key, value));
  }
  return make_list(std::move(items));
}

Item keys(Machine& m, const Items& in) {
  return list_of(m, in[0], [](const Item& key, const Item&) { return key; });
}

Item values(Machine& m, const Items& in) {
  return list_of(m, in[0], [](const Item&, const Item& value) { return value; });
}

Item items(Machine& m, const Items& in) {
  return list_of(m, in[0],
                 [&](const Item& key, const Item& value) { return m.heap().adopt(make_tuple({key, value})); });
}

Item length(Machine& m, const Items& in) { return std::ssize(entries(m, in[0])); }
Item contains(Machine& m, const Items& in) { return find_entry(m, in[0], in[1]) != nullptr; }
Item copy(Machine& m, const Items& in) { return m.call("aten::dict", in); }

constexpr auto kDicts = std::to_array<Builtin>({
    {"aten::__contains__", 2, contains},
    {"aten::__getitem__", 2, get},
    {"aten::_set_item", 3, set, true},
    {"aten::clear", 1, clear, true},
    {"aten::copy", 1, copy},
    {"aten::Delete", 2, pop, true},
    {"aten::eq", 2, are_equal},
    {"aten::get", 2, get_or},
    {"aten::items", 1, items},
    {"aten::keys", 1, keys},
    {"aten::len", 1, length},
    {"aten::ne", 2, not_equal},
    {"aten::pop", 2, pop, true},
    {"aten::popitem", 1, pop_item, true},
    {"aten::setdefault", 3, set_default, true},
    {"aten::update", 2, update, true},
    {"aten::values", 1, values},
});

}  // namespace

std::span<const Builtin> dict_builtins() { return kDicts; }

const Entries& entries(Machine& m, const Item& dict) {
  constexpr std::string_view kWhat = "the keys of a dict";
  if (as_object<Unknown>(dict) != nullptr) m.settle(dict, kWhat);
  if (!dict.is<Dict>()) throw invalid("expected a dict, not {}", describe(dict));
  const Entries& all = *dict.as<Dict>()->entries;
  if (!all.empty() && as_object<Hidden>(all.front().first) != nullptr) m.settle(all.front().first, kWhat);
  return all;
}

const Item* find_entry(Machine& m, const Item& dict, const Item& key) {
  const size_t index = locate(m, dict, key);
  return index < entries(m, dict).size() ? &entries(m, dict)[index].second : nullptr;
}

void set_entry(Machine& m, const Item& dict, const Item& key, Item value) {
  const Item settled = settle_key(m, key);
  const size_t index = locate(m, dict, settled);
  m.spend(copy_cost(settled) + copy_cost(value));
  Entries& all = m.heap().edit(*dict.as<Dict>());
  if (index == all.size()) all.emplace_back(settled, None());
  all[index].second = std::move(value);
}

}  // namespace stretto::torch::script
