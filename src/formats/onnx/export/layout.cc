// The part of the Translator that keeps track of the order of axes, and rearranges wires.
#include <algorithm>
#include <optional>

#include "formats/onnx/export/translator.h"

namespace stretto::onnx::exporter {
namespace {

/// The axes of the order whose size is not 1.
Ints long_axes(Ints order, const Shape& shape) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return order;
}

/// The form that is at most a reshape away from the order, if there is one.
const Translator::Form* find_alike(const std::vector<Translator::Form>& forms, const Ints& order, const Shape& shape) {
  const Translator::Form* alike = nullptr;
  for (const Translator::Form& form : forms) {
    if (form.order == order) return &form;
    if (long_axes(form.order, shape) == long_axes(order, shape)) alike = &form;
  }
  return alike;
}

struct UnitAxes {
  Ints dropped;  ///< Of the old shape.
  Ints added;    ///< Of the new one.
};

/// Nothing unless the shapes differ only in axes of size 1.
std::optional<UnitAxes> compare_unit_axes(const Shape& from, const Shape& to) {
  UnitAxes change;
  const int64_t old_rank = std::ssize(from);
  const int64_t new_rank = std::ssize(to);
  for (int64_t i = 0, j = 0; i < old_rank || j < new_rank;) {
    if (i < old_rank && j < new_rank && from[i] == to[j]) {
      ++i;
      ++j;
    } else if (i < old_rank && from[i] == 1) {
      change.dropped.push_back(i++);
    } else if (j < new_rank && to[j] == 1) {
      change.added.push_back(j++);
    } else {
      return std::nullopt;
    }
  }
  return change;
}

}  // namespace

Ints channels_first(int64_t rank) {
  Ints order = natural_order(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

std::vector<Translator::Form> Translator::forms(const Value* x) const {
  const View& view = views_.at(x);
  std::vector<Form> own = *view.family;
  for (Form& form : own) form.order = permute(inverse(view.axes), form.order);
  return own;
}

Wire* Translator::get(const Value* x, const Ints& order) {
  const std::vector<Form> held = forms(x);
  const Form* alike = find_alike(held, order, x->shape());
  if (alike != nullptr && alike->order == order) return alike->wire;
  Wire* wire = alike != nullptr ? reshape(alike->wire, permute(x->shape(), alike->order), permute(x->shape(), order))
                                : transpose(held[0].wire, permute(inverse(held[0].order), order));
  const View& view = views_.at(x);
  view.family->push_back({wire, permute(view.axes, order)});
  return wire;
}

Wire* Translator::get_broadcast(const Value* x, const Ints& order) {
  const int64_t missing = std::ssize(order) - x->rank();
  Ints own_order;
  Shape spread;
  for (const int64_t axis : order) {
    if (axis >= missing) own_order.push_back(axis - missing);
    if (!own_order.empty()) spread.push_back(axis >= missing ? x->size(axis - missing) : 1);
  }
  Wire* wire = get(x, own_order);
  return long_axes(own_order, x->shape()).empty() ? wire : reshape(wire, permute(x->shape(), own_order), spread);
}

Ints Translator::best_order(const Values& operands, int64_t rank) const {
  struct Voter {
    const Shape* shape;
    std::vector<Form> forms;
    size_t weight;
  };
  std::vector<Voter> voters;
  for (const Value* x : operands) {
    if (x->rank() != rank || forms(x)[0].wire->constant) continue;
    voters.push_back({&x->shape(), forms(x), long_axes(natural_order(rank), x->shape()).size()});
  }
  // On a tie the latest operand wins: a residual block's result has the order that the next block needs too.
  std::ranges::sort(voters, std::greater(),
                    [](const Voter& v) { return std::pair(v.weight, v.forms[0].wire->number); });
  Ints best = natural_order(rank);
  size_t least = std::numeric_limits<size_t>::max();
  for (const Voter& proposer : voters) {
    for (const Form& form : proposer.forms) {
      size_t cost = 0;
      for (const Voter& voter : voters) {
        if (find_alike(voter.forms, form.order, *voter.shape) == nullptr) cost += voter.weight;
      }
      if (cost == 0) return form.order;
      if (cost < least) std::tie(least, best) = std::pair(cost, form.order);
    }
  }
  return best;
}

const Tensor* Translator::constant_of(const Value* x) {
  return x != nullptr && forms(x)[0].wire->constant ? &get(x)->constant : nullptr;
}

void Translator::define(const Value* y, Wire* wire, const Ints& order) {
  views_[y] = {std::make_shared<std::vector<Form>>(1, Form{wire, order}), natural_order(y->rank())};
  sizes_.learn(wire, permute(y->shape(), order));
}

void Translator::define_transposed(const Value* y, const Value* x, const Ints& order) {
  View view = views_.at(x);
  view.axes = permute(view.axes, order);
  views_[y] = std::move(view);
}

void Translator::pass_in(const Value* parameter, const Value* argument) {
  View view = views_.at(argument);
  // The forms that are added inside cannot be seen from outside.
  view.family = std::make_shared<std::vector<Form>>(*view.family);
  views_[parameter] = std::move(view);
  const Form first = forms(parameter)[0];
  sizes_.learn(first.wire, permute(parameter->shape(), first.order));
}

Wire* Translator::reshape(Wire* x, Shape from, const Shape& to) {
  if (from == to) return x;
  if (x->constant && is_static(to)) return constant(x->constant.reshaped(to_ints(to)));
  if (const auto earlier = reshaped_from_.find(x); earlier != reshaped_from_.end()) std::tie(x, from) = earlier->second;
  if (from == to) return x;
  Wire* y = add_reshape(x, from, to);
  reshaped_from_[y] = {x, std::move(from)};
  return y;
}

// Runtimes do best without computed shapes. In a constant one, 0 copies a size and -1 stands for the rest, which is
// ambiguous if a copied size may be 0.
Wire* Translator::add_reshape(Wire* x, const Shape& from, const Shape& to) {
  Ints pattern;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_copied = axis < from.size() && from[axis] == to[axis];
    pattern.push_back(to[axis].is_constant() && to[axis] != 0 ? to[axis].value() : is_copied ? 0 : -1);
  }
  const int64_t unknown = std::ranges::count(pattern, -1);
  if (unknown == 0) return add("Reshape", {x, integers(pattern)});
  if (const std::optional<UnitAxes> units = compare_unit_axes(from, to)) {
    if (!units->dropped.empty()) x = add("Squeeze", {x, integers(units->dropped)});
    return units->added.empty() ? x : add("Unsqueeze", {x, integers(units->added)});
  }
  if (unknown == 1 && !contains(pattern, 0)) return add("Reshape", {x, integers(pattern)});
  if (to.size() == 2 && !from.empty() && from[0] == to[0]) return add("Flatten", {x});
  return add("Reshape", {x, sizes_.vector(to)}, {{"allowzero", 1}});
}

}  // namespace stretto::onnx::exporter
