// The builtins on lists and tuples.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/torch/script/builtins.h"
#include "formats/torch/script/copy_cost.h"

namespace stretto::torch::script {
namespace {

constexpr std::string_view kLength = "the length of a list";

const List& expect_list(const Item& item) {
  if (!item.is<List>()) throw invalid("a tuple cannot be changed");
  return *item.as<List>();
}

Items& edit(Machine& m, const Item& list) {
  if (leading<Slices>(list) == nullptr && leading<Hidden>(list) == nullptr) return m.heap().edit(expect_list(list));
  return m.heap().edit(expect_list(list)) = elements(m, list);
}

/// A sequence of the same kind.
Item like(const Item& sequence, Items items) {
  return sequence.is<Tuple>() ? make_tuple(std::move(items)) : make_list(std::move(items));
}

Item length(Machine& m, const Items& in) {
  if (const auto* slices = leading<Slices>(in[0])) {
    Item total = std::ssize(*in[0].elements()) - 1;
    for (const Item& stack : slices->stacks) total = m.call("aten::add", {total, m.call("aten::size", {stack, 0})});
    return total;
  }
  if (leading<Hidden>(in[0]) != nullptr) return m.settle(in[0].elements()->front(), kLength);
  return std::ssize(*in[0].elements());
}

Item get(Machine& m, const Items& in) {
  const Items& items = *in[0].elements();
  const auto* slices = leading<Slices>(in[0]);
  if (slices == nullptr && leading<Hidden>(in[0]) == nullptr) return items[position(m, in[1], items.size())];
  if (slices != nullptr && items.size() == 1 && slices->stacks.size() == 1) {
    return m.call("aten::select", {slices->stacks[0], 0, in[1]});
  }
  const Items all = elements(m, in[0]);
  return all[position(m, in[1], all.size())];
}

Item set(Machine& m, const Items& in) {
  Items& items = edit(m, in[0]);
  items[position(m, in[1], items.size())] = in[2];
  return in[0];
}

Item slice(Machine& m, const Items& in) {
  const Items items = elements(m, in[0]);
  return like(in[0], permute(items, slice_positions(m, in, items.size())));
}

Item copy(Machine& m, const Items& in) { return make_list(elements(m, in[0])); }

// These two never look at what the list holds, which lets a loop that is not unrolled use them.
Item append(Machine& m, const Items& in) {
  m.heap().edit(expect_list(in[0])).push_back(in[1]);
  return in[0];
}

Item extend(Machine& m, const Items& in) {
  const Items more = elements(m, in[1]);
  Items& items = m.heap().edit(expect_list(in[0]));
  items.insert(items.end(), more.begin(), more.end());
  return in[0];
}

Item concatenate(Machine& m, const Items& in) {
  Items items = elements(m, in[0]);
  std::ranges::move(elements(m, in[1]), std::back_inserter(items));
  return like(in[0], std::move(items));
}

Item repeat(Machine& m, const Items& in) {
  const size_t list = in[0].elements() != nullptr ? 0 : 1;
  const Items once = elements(m, in[list]);
  Items items;
  for (int64_t count = m.integer(in[1 - list], kLength); count > 0 && !once.empty(); --count) {
    m.spend(copy_cost(once));
    items.insert(items.end(), once.begin(), once.end());
  }
  return like(in[list], std::move(items));
}

Item repeat_in_place(Machine& m, const Items& in) {
  edit(m, in[0]) = *repeat(m, in).elements();
  return in[0];
}

Item insert(Machine& m, const Items& in) {
  Items& items = edit(m, in[0]);
  const int64_t index = m.integer(in[1], "an index");
  m.spend(items.size());
  items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + std::ssize(items) : index, 0, std::ssize(items)),
               in[2]);
  return None();
}

Item pop(Machine& m, const Items& in) {
  Items& items = edit(m, in[0]);
  const auto found = items.begin() + static_cast<int64_t>(position(m, in.size() > 1 ? in[1] : -1, items.size()));
  m.spend(items.end() - found);
  Item popped = std::move(*found);
  items.erase(found);
  return popped;
}

Item index_of(Machine& m, const Items& in) {
  const Items items = elements(m, in[0]);
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (m.truth(equal(m, items[i], in[1]), "the position of a value in a list")) return i;
  }
  throw invalid("{} is not in the list", display(m, in[1]));
}

Item remove(Machine& m, const Items& in) { return pop(m, {in[0], index_of(m, in)}); }

Item clear(Machine& m, const Items& in) {
  edit(m, in[0]).clear();
  return None();
}

Item reverse(Machine& m, const Items& in) {
  m.spend(in[0].elements()->size());
  std::ranges::reverse(edit(m, in[0]));
  return None();
}

bool is_before(Machine& m, const Item& a, const Item& b) {
  const Machine::Descent descent(m);
  if (a.elements() == nullptr) return m.truth(m.call("aten::lt", {a, b}), "the order of a list");
  return std::ranges::lexicographical_compare(elements(m, a), elements(m, b),
                                              [&](const Item& x, const Item& y) { return is_before(m, x, y); });
}

// By insertion, which stays in bounds even where NaN leaves the elements without an order.
Item sorted(Machine& m, const Items& in) {
  const bool descending = in.size() > 1 && m.truth(in[1], "the direction of a sort");
  const auto before = [&](const Item& a, const Item& b) {
    return descending ? is_before(m, b, a) : is_before(m, a, b);
  };
  Items items;
  for (const Item& item : elements(m, in[0])) {
    m.spend(items.size() / 64);
    items.insert(std::upper_bound(items.begin(), items.end(), item, before), item);
  }
  return make_list(std::move(items));
}

Item sort(Machine& m, const Items& in) {
  edit(m, in[0]) = *sorted(m, in).elements();
  return None();
}

Item fold(Machine& m, std::string_view function, Item total, const Items& items) {
  for (const Item& item : items) total = m.call(function, {total, item});
  return total;
}

Items each(Machine& m, const Item& sequence, const std::function<Item(const Item&)>& function) {
  Items items = elements(m, sequence);
  std::ranges::transform(items, items.begin(), function);
  return items;
}

Items truths(Machine& m, const Item& sequence) {
  return each(m, sequence, [&](const Item& item) {
    if (item.is<std::string>()) return Item(!item.as<std::string>()->empty());
    return item.is<bool>() ? item : m.call("aten::Bool", {item});
  });
}

Items matches(Machine& m, const Items& in) {
  return each(m, in[0], [&](const Item& item) { return equal(m, item, in[1]); });
}

/// A true one decides, whatever the others turn out to be.
Item any_of(Machine& m, const Items& flags) {
  if (std::ranges::any_of(flags, [](const Item& flag) { return identical(flag, true); })) return true;
  return fold(m, "aten::__or__", false, flags);
}

Item contains(Machine& m, const Items& in) { return any_of(m, matches(m, in)); }
Item any(Machine& m, const Items& in) { return any_of(m, truths(m, in[0])); }
Item all(Machine& m, const Items& in) { return fold(m, "aten::__and__", true, truths(m, in[0])); }
Item sum(Machine& m, const Items& in) { return fold(m, "aten::add", 0, elements(m, in[0])); }
Item count(Machine& m, const Items& in) { return fold(m, "aten::add", 0, matches(m, in)); }

Item extreme(Machine& m, std::string_view function, const Item& sequence) {
  const Items items = elements(m, sequence);
  if (items.empty()) throw invalid("an empty list has no least or greatest element");
  return fold(m, function, items[0], {items.begin() + 1, items.end()});
}

// Of one list, or of two as wholes.
Item least(Machine& m, const Items& in) {
  if (in.size() > 1) return in[is_before(m, in[1], in[0]) ? 1 : 0];
  // enumerate() is saved as a zip with a range of this length, which would overflow the formula of a minimum.
  Items lengths = elements(m, in[0]);
  std::erase_if(lengths, [](const Item& item) { return identical(item, INT64_MAX); });
  if (lengths.empty()) return extreme(m, "prim::min", in[0]);
  return extreme(m, "prim::min", make_list(std::move(lengths)));
}

Item greatest(Machine& m, const Items& in) {
  return in.size() > 1 ? in[is_before(m, in[0], in[1]) ? 1 : 0] : extreme(m, "prim::max", in[0]);
}

constexpr auto kSequences = std::to_array<Builtin>({
    {"aten::__contains__", 2, contains},
    {"aten::__getitem__", 2, get},
    {"aten::_set_item", 3, set, true},
    {"aten::add", 2, concatenate},
    {"aten::add_", 2, extend, true},
    {"aten::all", 1, all},
    {"aten::any", 1, any},
    {"aten::append", 2, append, true},
    {"aten::clear", 1, clear, true},
    {"aten::copy", 1, copy},
    {"aten::count", 2, count},
    {"aten::Delete", 2, pop, true},
    {"aten::eq", 2, are_equal},
    {"aten::extend", 2, extend, true},
    {"aten::index", 2, index_of},
    {"aten::insert", 3, insert, true},
    {"aten::len", 1, length},
    {"aten::list", 1, copy},
    {"aten::mul", 2, repeat},
    {"aten::mul_", 2, repeat_in_place, true},
    {"aten::ne", 2, not_equal},
    {"aten::pop", 1, pop, true},
    {"aten::remove", 2, remove, true},
    {"aten::reverse", 1, reverse, true},
    {"aten::select", 2, get},
    {"aten::slice", 1, slice},
    {"aten::sort", 1, sort, true},
    {"aten::sorted", 1, sorted},
    {"aten::sum", 1, sum},
    {"prim::max", 1, greatest},
    {"prim::min", 1, least},
});

}  // namespace

std::span<const Builtin> sequence_builtins() { return kSequences; }

Items elements(Machine& m, const Item& sequence) {
  if (as_object<Unknown>(sequence) != nullptr) m.settle(sequence, kLength);
  const Items* items = sequence.elements();
  if (items == nullptr) throw invalid("expected a list or a tuple, not {}", describe(sequence));
  if (leading<Hidden>(sequence) != nullptr) m.settle(items->front(), kLength);
  m.spend(copy_cost(*items));
  const auto* slices = leading<Slices>(sequence);
  if (slices == nullptr) return *items;
  Items all;
  for (const Item& stack : slices->stacks) {
    const int64_t count = m.integer(m.call("aten::size", {stack, 0}), kLength);
    for (int64_t i = 0; i < count; ++i) all.push_back(m.call("aten::select", {stack, 0, i}));
  }
  all.insert(all.end(), items->begin() + 1, items->end());
  return all;
}

Ints slice_positions(Machine& m, const Items& arguments, size_t size) {
  const auto given = [&](size_t index) { return index < arguments.size() && !arguments[index].is<None>(); };
  const auto count = static_cast<int64_t>(size);
  const int64_t step = given(3) ? std::clamp(m.integer(arguments[3], "the step of a slice"), -count - 1, count + 1) : 1;
  if (step == 0) throw invalid("the step of a slice is 0");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + count;
  const auto bound = [&](size_t index, int64_t fallback) {
    const int64_t value = given(index) ? m.integer(arguments[index], "a bound of a slice") : INT64_MAX;
    // Older files write this for a bound that was left out, whichever way the slice runs.
    return value == INT64_MAX ? fallback : std::clamp(value < 0 ? value + count : value, low, high);
  };
  const int64_t end = bound(2, step > 0 ? high : low);
  Ints positions;
  for (int64_t i = bound(1, step > 0 ? low : high); step > 0 ? i < end : i > end; i += step) positions.push_back(i);
  return positions;
}

size_t position(Machine& m, const Item& index, size_t size) {
  const int64_t value = m.integer(index, "an index into a list");
  const auto count = static_cast<int64_t>(size);
  if (value < -count || value >= count) throw invalid("the index {} is out of range for {} elements", value, size);
  return value < 0 ? value + count : value;
}

}  // namespace stretto::torch::script
