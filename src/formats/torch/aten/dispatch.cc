#include "formats/torch/aten/dispatch.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.h"
#include "formats/operator_lists.h"
#include "formats/torch/aten/custom.h"
#include "formats/torch/aten/layouts.h"
#include "formats/torch/aten/operators.h"
#include "formats/unsupported_operators.h"

namespace stretto::torch {
namespace {

/// Which memory orders a result takes over from an argument.
enum class Inherits { kNone, kChannelsLast, kAny };

struct Overload {
  Signature signature;
  Converter convert;
  Inherits inherits;
};
using Overloads = std::vector<Overload>;
using Table = std::map<std::string, Overloads, std::less<>>;

Table make_table() {
  using enum Inherits;
  // Numbers come first, as an operator on tensors often takes numbers too.
  const auto families = std::to_array<std::pair<Operators, Inherits>>({
      {number_operators(), kNone},        {activation_operators(), kAny},
      {attention_operators(), kNone},     {binary_operators(), kAny},
      {conversion_operators(), kNone},    {convolution_operators(), kChannelsLast},
      {creation_operators(), kNone},      {embedding_operators(), kNone},
      {indexing_operators(), kNone},      {matrix_operators(), kNone},
      {movement_operators(), kNone},      {norm_operators(), kNone},
      {normalization_operators(), kNone}, {pooling_operators(), kChannelsLast},
      {property_operators(), kNone},      {recurrent_operators(), kNone},
      {reduction_operators(), kNone},     {resampling_operators(), kChannelsLast},
      {scatter_operators(), kNone},       {signal_operators(), kNone},
      {sorting_operators(), kNone},       {unary_operators(), kAny},
      {view_operators(), kNone},          {vision_operators(), kNone},
      {complex_operators(), kNone},
  });
  Table table;
  for (const auto& [family, inherits] : families) {
    for (const Operator& entry : family) {
      const Signature signature = parse_signature(entry.signature);
      for (const std::string& name : signature.names) table[name].push_back({signature, entry.convert, inherits});
    }
  }
  return table;
}

const Table& whole_table() {
  static const Table kTable = make_table();
  return kTable;
}

const Table::value_type* find_entry(std::string_view name) {
  const auto found = whole_table().find(name);
  return found != whole_table().end() ? &*found : nullptr;
}

std::string_view without_overload(std::string_view name) { return name.substr(0, name.find('.')); }

/// The name of the operator that this one does in place; empty if it is no such twin.
std::string functional_name(std::string_view name) {
  constexpr std::string_view kAugmented = "aten::__i";
  if (name.starts_with(kAugmented) && name.ends_with("__"))
    return "aten::__" + std::string(name.substr(kAugmented.size()));
  return std::string(name.ends_with('_') && !name.ends_with("__") ? name.substr(0, name.size() - 1) : "");
}

struct Resolution {
  enum class Form { kPlain, kInPlace, kCopy };
  const Table::value_type* entry;  ///< Null for an operator that the table lacks.
  Form form;
};

Resolution resolve(std::string_view name) {
  using enum Resolution::Form;
  constexpr std::string_view kCopySuffix = "_copy";
  if (const auto* entry = find_entry(name)) return {entry, kPlain};
  if (name.ends_with(kCopySuffix)) return {find_entry(name.substr(0, name.size() - kCopySuffix.size())), kCopy};
  const std::string functional = functional_name(name);
  return {find_entry(functional), functional.empty() ? kPlain : kInPlace};
}

/// Whether the result may be the first argument, or a view of it.
bool is_view(const Table::value_type& entry) {
  constexpr auto kCopies = std::to_array<std::string_view>({"aten::clone", "aten::copy", "aten::_to_copy"});
  if (entry.first.ends_with("_scatter") || std::ranges::count(kCopies, entry.first) > 0) return false;
  const auto is_listed = [&](Operators family) {
    return std::ranges::count(family, entry.second[0].convert, &Operator::convert) > 0;
  };
  return is_listed(view_operators()) || is_listed(conversion_operators()) || entry.first.ends_with("dropout");
}

Ints inherited_order(const Call& call, Inherits inherits, const Value* result) {
  if (inherits == Inherits::kNone) return {};
  for (const Key key : {0, 1}) {
    const auto* tensor = call.item(key).as<TensorRef>();
    if (tensor == nullptr || tensor->rank() != result->rank()) continue;
    Ints order = memory_order(*tensor);
    if (inherits == Inherits::kAny || (result->rank() > 3 && order == channels_last_order(result->rank())))
      return order;
  }
  return {};
}

/// A converter reads a list whose length the file decides with `at`.
Result convert(const Overload& overload, const Call& call) {
  try {
    return overload.convert(call.memory().builder(), call);
  } catch (const std::out_of_range&) {
    throw invalid("an argument has too few axes or elements");
  }
}

Item run(const Overload& overload, const Call& call) {
  Result result = convert(overload, call);
  Items tensors;
  for (Value* x : result.values) {
    tensors.push_back(x != nullptr ? call.memory().create(x, inherited_order(call, overload.inherits, x)) : Item());
  }
  return tensors.empty() ? result.item : tensors.size() == 1 ? tensors[0] : make_tuple(std::move(tensors));
}

Item call_table(Memory& memory, const Table::value_type& entry, const Arguments& arguments) {
  for (const bool converting : {false, true}) {
    for (const Overload& overload : entry.second) {
      std::optional<Items> bound = bind_arguments(overload.signature, arguments, converting);
      if (bound) return run(overload, Call(memory, entry.first, overload.signature, arguments, std::move(*bound)));
    }
  }
  std::string list;
  for (const Item& item : arguments.positional) list += (list.empty() ? "" : ", ") + describe(item);
  for (const auto& [name, item] : arguments.keywords) {
    list += fmt::format("{}{}={}", list.empty() ? "" : ", ", escape(name), describe(item));
  }
  throw unsupported("the arguments ({}) are not supported", list);
}

const TensorRef& expect_writable(const Item& item) {
  const auto* tensor = item.as<TensorRef>();
  if (tensor == nullptr) throw unsupported("a {} cannot be changed in place", describe(item));
  return *tensor;
}

/// Gives the first argument the result, and returns it.
Item update(Memory& memory, const Arguments& arguments, const Item& result) {
  if (arguments.positional.empty() && arguments.keywords.empty()) throw invalid("there is no tensor to change");
  const TensorRef& self =
      expect_writable(arguments.positional.empty() ? arguments.keywords[0].second : arguments.positional[0]);
  const TensorRef& changed = expect_writable(result);
  if (changed.storage() != self.storage()) {
    memory.write(self, memory.read(changed));
  } else if (changed != self) {
    memory.redirect(self, changed);
  }
  return self;
}

/// A tensor of another shape is resized.
Item fill_out(Memory& memory, const TensorRef& out, const TensorRef& result) {
  if (provably_different(out.shape(), result.shape()) || product(out.shape()) == 0) {
    memory.redirect(out, memory.create(memory.builder().cast(memory.read(result), out.dtype())));
  } else {
    memory.write(out, memory.builder().reshape(memory.read(result), out.shape()));
  }
  return out;
}

Item copied(Memory& memory, const Item& result) {
  if (const auto* tensor = result.as<TensorRef>()) return memory.create(memory.read(*tensor));
  if (result.elements() == nullptr) return result;
  Items copies;
  for (const Item& element : *result.elements()) copies.push_back(copied(memory, element));
  return make_list(std::move(copies));
}

Item call_plain(Memory& memory, std::string_view name, const Table::value_type* entry, const Arguments& arguments,
                const CustomFactories& custom) {
  const auto fallback = custom.find(kFallbackKey);
  try {
    if (entry != nullptr) return call_table(memory, *entry, arguments);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported || fallback == custom.end()) throw;
  }
  if (fallback == custom.end()) require_operators({std::string(name)}, custom);
  return call_fallback(memory, name, arguments, fallback->second);
}

/// Those whose results, by design, are not the same on every run.
bool is_random(std::string_view name) {
  constexpr auto kStems =
      std::to_array<std::string_view>({"aten::rand", "aten::normal", "aten::uniform", "aten::bernoulli",
                                       "aten::multinomial", "aten::poisson", "aten::exponential"});
  return std::ranges::any_of(kStems, [&](std::string_view stem) { return name.starts_with(stem); });
}

}  // namespace

Item call_operator(Memory& memory, std::string_view name, const Arguments& arguments, const CustomFactories& custom) {
  const auto [entry, form] = resolve(without_overload(name));
  const auto own = custom.find(without_overload(name));
  const auto is_out = [](const auto& keyword) { return keyword.first == "out"; };
  if (const auto out = std::ranges::find_if(arguments.keywords, is_out); out != arguments.keywords.end()) {
    Arguments rest = arguments;
    std::erase_if(rest.keywords, is_out);
    const Item result = call_operator(memory, without_overload(name), rest, custom);
    return fill_out(memory, expect_writable(out->second), expect_writable(result));
  }
  const Item result = own != custom.end() ? call_user_operator(memory, arguments, own->second)
                                          : call_plain(memory, name, entry, arguments, custom);
  if (form == Resolution::Form::kInPlace) return update(memory, arguments, result);
  return form == Resolution::Form::kCopy ? copied(memory, result) : result;
}

bool is_supported(std::string_view name, const CustomFactories& custom) {
  name = without_overload(name);
  return resolve(name).entry != nullptr || custom.contains(name) || custom.contains(kFallbackKey);
}

bool may_share_storage(std::string_view name) {
  const auto [entry, form] = resolve(without_overload(name));
  return form == Resolution::Form::kInPlace ||
         (form == Resolution::Form::kPlain && entry != nullptr && is_view(*entry));
}

bool writes_in_place(std::string_view name) {
  const auto [entry, form] = resolve(without_overload(name));
  return form == Resolution::Form::kInPlace && (entry == nullptr || !is_view(*entry));
}

void require_operators(const std::set<std::string>& names, const CustomFactories& custom) {
  MissingOperators missing;
  for (const std::string& name : names) {
    const std::string_view kind = without_overload(name);
    if (!is_supported(name, custom)) missing[fmt::format("{}{}", kind, is_random(kind) ? " (random)" : "")] = 0;
  }
  if (!missing.empty())
    throw refuse_operators(missing, R"(in Python, fallback="torch" runs such operators in PyTorch)");
}

OperatorNames operator_names() { return names_in(whole_table()); }

}  // namespace stretto::torch
