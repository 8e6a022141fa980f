// Branches and loops.
#include "ir/composites/control_flow.h"

#include <algorithm>
#include <array>

#include "formats/paddle/operators.h"
#include "formats/paddle/operators/shared.h"
#include "formats/paddle/scope.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

// ---- Crossing into and out of subgraphs ----

/// How a variable crosses: as a tensor, or as a packed array of such tensors. A size that is not constant is 0.
struct Form {
  Type type;
  bool is_array = false;
};

/// None for a variable that shows nothing of what it will hold.
using Forms = std::vector<std::optional<Form>>;

/// paddle.jit.to_static gives this number to a Python variable that has no value yet.
bool is_undefined(const Value* x) {
  constexpr float kMark = 1.77113e27F;
  return x->constant() != nullptr && x->constant()->count() == 1 && x->constant()->to_vector<float>()[0] == kMark;
}

std::optional<Form> form_of(const Item& item) {
  if (const auto* array = std::get_if<Array>(&item)) {
    if (array->packed) return Form{{array->packed->elements->dtype(), Shape(array->packed->rank(), 0)}, true};
    return array->tensors.empty() ? std::nullopt : std::optional(Form{array->tensors[0]->type(), true});
  }
  if (std::holds_alternative<Nothing>(item)) return std::nullopt;
  const Value* x = expect_tensor(item, "a variable of the block");
  if (is_undefined(x)) return std::nullopt;
  Form form{x->type()};
  std::ranges::replace_if(form.type.shape, std::not_fn(&Dim::is_constant), 0);
  return form;
}

Forms forms_of(const Items& items) {
  Forms forms;
  for (const Item& item : items) forms.push_back(form_of(item));
  return forms;
}

using Importer = std::function<Items(Builder&, const Capture&)>;

/// The forms of what a trial import gives: of the other branch, or of a loop's body.
Forms try_out(const Builder& b, const Importer& import, size_t count) {
  Subgraph trial(b);
  Forms forms = forms_of(import(trial.builder(), trial.capturer()));
  forms.resize(count);
  return forms;
}

Forms completed(Forms forms, const Builder& b, const Importer& other_branch) {
  if (std::ranges::all_of(forms, &std::optional<Form>::has_value)) return forms;
  const Forms others = try_out(b, other_branch, forms.size());
  for (size_t i = 0; i < forms.size(); ++i) {
    if (!forms[i]) forms[i] = others[i];
  }
  return forms;
}

Value* to_tensor(Builder& b, const Item& item, const Type& type) {
  if (!form_of(item)) return b.full(type.dtype, type.shape, 0);
  Value* x = expect_tensor(item, "a variable that is a tensor on the other path");
  // Paddle mixes scalars and vectors of one element freely.
  return product(x->shape()) == 1 && product(type.shape) == 1 ? b.reshape(x, type.shape) : x;
}

Values to_tensors(Builder& b, const Items& items, const Forms& forms) {
  if (items.size() != forms.size())
    throw invalid("one path gives {} values, and another {}", items.size(), forms.size());
  Values tensors;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::optional<Form>& form = forms[i];
    if (!form) continue;
    if (!form->is_array) {
      tensors.push_back(to_tensor(b, items[i], form->type));
      continue;
    }
    const auto* array = std::get_if<Array>(&items[i]);
    if (array == nullptr && form_of(items[i]))
      throw invalid("a variable is a tensor on one path, and an array on another");
    const PackedList list = as_packed(b, array != nullptr ? *array : Array(), form->type.dtype, form->type.rank());
    tensors.insert(tensors.end(), {list.elements, list.shapes});
  }
  return tensors;
}

/// The reverse. Of `items`, only those without a form are kept, and only if they are arrays.
Items from_tensors(const Values& tensors, const Forms& forms, Items items) {
  auto next = tensors.begin();
  for (size_t i = 0; i < forms.size(); ++i) {
    const std::optional<Form>& form = forms[i];
    if (!form) {
      if (!std::holds_alternative<Array>(items[i])) items[i] = Nothing();
    } else if (form->is_array) {
      items[i] = Array{{}, PackedList{next[0], next[1]}};
      next += 2;
    } else {
      items[i] = Dense(*next++);
    }
  }
  return items;
}

// ---- Blocks ----

const Block& block_of(const Call& c, size_t index) {
  if (index >= c.operation().blocks.size()) throw invalid("a block is missing");
  return c.operation().blocks[index];
}

/// The block's results, and then the outer variables that the operation assigns.
Items run_block(Scope& scope, const Call& c, const Block& block) {
  scope.run(block);
  Items items = scope.find_all(block.results);
  for (const std::string& name : c.operation().assigned) items.push_back(scope.find(name));
  return items;
}

/// Stores the last of the items in the variables that the operation assigns. The others are its results.
Items hand_out(const Call& c, const Items& items) {
  const auto boundary = items.end() - std::ssize(c.operation().assigned);
  c.scope().assign_all(c.operation().assigned, {boundary, items.end()});
  return {items.begin(), boundary};
}

// ---- Branches ----

Items choose(Builder& b, Value* condition, const Importer& if_true, const Importer& if_false) {
  std::optional<Forms> forms;
  Items last;
  bool is_inlined = false;
  const auto branch = [&](const Importer& own, const Importer& other) -> Branch {
    return [&](Builder& in, const Capture& capture) {
      last = own(in, capture);
      is_inlined = !capture;
      if (is_inlined) return Values();
      if (!forms) forms = completed(forms_of(last), b, other);
      return to_tensors(in, last, *forms);
    };
  };
  const Values results = conditional(b, condition, branch(if_true, if_false), branch(if_false, if_true));
  if (is_inlined || !forms) return last;
  last.resize(forms->size());
  return from_tensors(results, *forms, last);
}

Items if_else(Builder& b, const Call& c) {
  const auto importer = [&](size_t index) -> Importer {
    return [&c, index](Builder& in, const Capture& capture) {
      Scope scope(c.scope(), in, capture);
      return run_block(scope, c, block_of(c, index));
    };
  };
  return hand_out(c, choose(b, c.scalar("Cond", DType::kBool), importer(0), importer(1)));
}

Items select_input(Builder& b, const Call& c) {
  const Names& choices = variables_in(c.operation().inputs, c.is_legacy() ? "X" : "X*");
  if (choices.size() != 2) throw unsupported("only a choice between two inputs is supported");
  const auto importer = [&](size_t index) -> Importer {
    return [&, index](Builder& in, const Capture& capture) {
      return Items{Scope(c.scope(), in, capture).find(choices[index])};
    };
  };
  return choose(b, c.scalar("Mask", DType::kBool), importer(1), importer(0));
}

// ---- Loops ----

Value* truth_of(Builder& b, const Item& item) {
  return b.reshape(b.cast(expect_tensor(item, "the loop's condition"), DType::kBool), {});
}

/// Returns the condition, and the items for the next iteration.
std::pair<Value*, Items> iterate(Builder& b, const Capture& capture, const Call& c, const Items& carried) {
  const Block& body = block_of(c, 0);
  if (body.results.empty()) throw invalid("the loop's body gives no condition");
  Names names = body.arguments;
  names.insert(names.end(), c.operation().assigned.begin(), c.operation().assigned.end());
  Scope scope(c.scope(), b, capture);
  scope.assign_all(names, carried);
  const Items items = run_block(scope, c, body);
  return {truth_of(b, items[0]), Items(items.begin() + 1, items.end())};
}

/// The items as a trial iteration sees them: unknown, so that no branch on a counter folds away.
Items as_unknowns(Builder& b, const Capture& capture, Items items) {
  for (Item& item : items) {
    const auto* dense = std::get_if<Dense>(&item);
    item = dense != nullptr && form_of(item) ? Dense(b.graph().add_input("", dense->value->type()))
                                             : capture_item(item, capture);
  }
  return items;
}

/// The form in which a variable goes round the loop. One that starts as a number, such as a sum's 0, may become a
/// tensor of any type and rank in the first iteration. It then starts as such a tensor, which broadcasts as the number
/// would.
std::optional<Form> carried_form(Builder& b, Item& initial, const std::optional<Form>& later) {
  std::optional<Form> first = form_of(initial);
  if (!first || !later) return first ? first : later;
  if (first->is_array || later->is_array || product(first->type.shape) != 1) return first;
  const bool keeps_rank = later->type.rank() == first->type.rank() || product(later->type.shape) == 1;
  Shape shape = later->type.shape;
  std::ranges::replace(shape, Dim(0), 1);
  Value* x = b.cast(std::get<Dense>(initial).value, later->type.dtype);
  initial = keeps_rank ? x : b.expand(b.reshape(x, {}), shape);
  return keeps_rank ? form_of(initial) : later;
}

Items while_loop(Builder& b, const Call& c) {
  Names names = variables_in(c.operation().inputs, "X*");
  names.insert(names.end(), c.operation().assigned.begin(), c.operation().assigned.end());
  Items initial = c.scope().find_all(names);
  const auto first_iteration = [&](Builder& in, const Capture& capture) {
    return iterate(in, capture, c, as_unknowns(in, capture, initial)).second;
  };
  Forms forms = try_out(b, first_iteration, initial.size());
  for (size_t i = 0; i < forms.size(); ++i) forms[i] = carried_form(b, initial[i], forms[i]);
  const auto body = [&](Builder& in, const Capture& capture, Value*, const Values& carried) {
    const auto [go_on, next] = iterate(in, capture, c, from_tensors(carried, forms, initial));
    return Iteration{to_tensors(in, next, forms), {}, go_on};
  };
  const Iteration end = loop(b, nullptr, truth_of(b, c.item("Cond")), to_tensors(b, initial, forms), body);
  return hand_out(c, from_tensors(end.carried, forms, initial));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"if", "if", "Cond -> Out*", if_else},
    {"select_input", "", "X -> Out", select_input},
    {"", "select_input", "Mask X* -> Out", select_input},
    {"while", "while", "Cond X* -> Out*", while_loop},
});

}  // namespace

Operators control_flow_operators() { return kOperators; }

}  // namespace stretto::paddle
