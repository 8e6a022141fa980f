#include "formats/torch/aten/signature.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace stretto::torch {
namespace {

using Kind = Parameter::Kind;

constexpr std::string_view kOptions =
    "int? dtype=None, int? layout=None, Device? device=None, bool? pin_memory=None, int? memory_format=None, "
    "bool requires_grad=False";

/// Removes and returns the text before the separator, which is also removed.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

Item parse_literal(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  if (text.starts_with('[')) {
    Items items;
    for (text = text.substr(1, text.size() - 2); !text.empty();) items.push_back(parse_literal(take_until(text, ",")));
    return make_list(std::move(items));
  }
  double number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return text.find_first_of(".e") != std::string_view::npos ? Item(number) : Item(static_cast<int64_t>(number));
}

Parameter parse_parameter(std::string_view text) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"Tensor", "Operand", "Complex", "Signal", "Scalar", "int", "float", "bool", "str", "Device", "Any"});
  const std::string_view type = take_until(text, " ");
  const auto* kind = std::ranges::find(kKinds, type.substr(0, type.find_first_of("?[")));
  if (kind == kKinds.end()) throw internal_error("a signature has the unknown type {}", type);
  const size_t bracket = type.find('[');
  Parameter parameter{.kind = static_cast<Kind>(kind - kKinds.begin()),
                      .is_optional = type.ends_with('?'),
                      .is_list = bracket != std::string_view::npos,
                      .has_optional_elements = type.find("?[") != std::string_view::npos,
                      .name = take_until(text, "=")};
  if (parameter.is_list) std::from_chars(type.begin() + bracket + 1, type.end(), parameter.length);
  if (!text.empty()) parameter.fallback = parse_literal(text);
  return parameter;
}

void add_parameters(Signature& signature, std::string_view list) {
  while (!list.empty()) {
    const std::string_view text = take_until(list, ", ");
    if (text == "Options") {
      add_parameters(signature, kOptions);
    } else if (text == "...") {
      signature.is_variadic = true;
    } else {
      signature.parameters.push_back(parse_parameter(text));
    }
  }
}

bool is_of_kind(const Item& item, Kind kind, bool converting) {
  const std::optional<DType> number = item.number_type();
  const auto* tensor = item.as<TensorRef>();
  const bool converts = converting && (number || (tensor != nullptr && tensor->rank() == 0));
  switch (kind) {
    case Kind::kTensor: return tensor != nullptr || converts;
    case Kind::kOperand: return tensor != nullptr || number;
    case Kind::kComplex: return item.is<Complex>();
    case Kind::kSignal: return tensor != nullptr || item.is<Complex>();
    case Kind::kScalar: return number || converts;
    case Kind::kInt: return number == DType::kI64 || (converts && number != DType::kF64);
    case Kind::kFloat: return number == DType::kF64 || number == DType::kI64 || converts;
    case Kind::kBool: return number == DType::kBool || converts;
    case Kind::kString: return item.is<std::string>();
    case Kind::kDevice: return item.is<Device>() || item.is<std::string>();
    case Kind::kAny: break;
  }
  return true;
}

std::optional<Item> adapt(const Item& item, const Parameter& parameter, bool converting) {
  const auto suits = [&](const Item& element) {
    return is_of_kind(element, parameter.kind, converting) || (parameter.has_optional_elements && element.is<None>());
  };
  if (item.is<None>() && parameter.is_optional) return item;
  if (!parameter.is_list) return suits(item) ? std::optional(item) : std::nullopt;
  const Items* elements = item.elements();
  if (elements == nullptr) {
    return parameter.length > 0 && suits(item) ? std::optional(make_list(Items(parameter.length, item))) : std::nullopt;
  }
  if (!std::ranges::all_of(*elements, suits)) return std::nullopt;
  return elements->size() == 1 && parameter.length > 1 ? make_list(Items(parameter.length, elements->front())) : item;
}

bool is_same_name(std::string_view a, std::string_view b) {
  const auto is_subject = [](std::string_view name) { return name == "self" || name == "input"; };
  return a == b || (is_subject(a) && is_subject(b));
}

}  // namespace

Signature parse_signature(std::string_view text) {
  Signature signature;
  for (std::string_view names = take_until(text, "("); !names.empty();) {
    const std::string_view name = take_until(names, "|");
    signature.names.push_back((name.find("::") == std::string_view::npos ? "aten::" : "") + std::string(name));
  }
  add_parameters(signature, take_until(text, ")"));
  return signature;
}

std::optional<Items> bind_arguments(const Signature& signature, const Arguments& arguments, bool converting) {
  Items bound;
  size_t used = 0;
  for (const Parameter& parameter : signature.parameters) {
    const Item* given = bound.size() < arguments.positional.size() ? &arguments.positional[bound.size()] : nullptr;
    for (const auto& [name, item] : arguments.keywords) {
      if (given == nullptr && is_same_name(name, parameter.name)) given = &item;
    }
    if (given == nullptr && !parameter.fallback) return std::nullopt;
    used += given != nullptr ? 1 : 0;
    std::optional<Item> item = adapt(given != nullptr ? *given : *parameter.fallback, parameter, converting);
    if (!item) return std::nullopt;
    bound.push_back(std::move(*item));
  }
  if (used < arguments.positional.size() + arguments.keywords.size() && !signature.is_variadic) return std::nullopt;
  return bound;
}

}  // namespace stretto::torch
