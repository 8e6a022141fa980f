#include "formats/keras/item.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace stretto::keras {
namespace {

// Everything that walks an item recurses. A nested model takes three levels.
constexpr int kMaxDepth = 100;

/// Python's words for what JSON lacks. Each is parsed as a string that begins with a NUL.
constexpr auto kSpecialNumbers = std::to_array<std::pair<std::string_view, double>>({
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()},
});

/// The length of the string literal at the start of the text, or all of an unfinished one.
size_t literal_length(std::string_view json) {
  size_t end = 1;
  while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  return std::min(end + 1, json.size());
}

std::string to_strict_json(std::string_view json) {
  std::string strict;
  for (int depth = 0; !json.empty();) {
    const auto special =
        std::ranges::find_if(kSpecialNumbers, [&](const auto& number) { return json.starts_with(number.first); });
    if (special != kSpecialNumbers.end()) {
      strict += fmt::format("\"\\u0000{}\"", special->first);
      json.remove_prefix(special->first.size());
      continue;
    }
    depth += json[0] == '[' || json[0] == '{' ? 1 : json[0] == ']' || json[0] == '}' ? -1 : 0;
    if (depth > kMaxDepth) throw over_limit("the model's description is nested more than {} deep", kMaxDepth);
    const size_t length = json[0] == '"' ? literal_length(json) : 1;
    strict += json.substr(0, length);
    json.remove_prefix(length);
  }
  return strict;
}

Item from_text(const std::string& text) {
  for (const auto& [word, number] : kSpecialNumbers) {
    if (text.starts_with('\0') && text.substr(1) == word) return Item(number);
  }
  return Item(text);
}

Item from_json(const nlohmann::json& json) {
  if (json.is_boolean()) return Item(json.get<bool>());
  if (json.is_number_integer()) return Item(json.get<int64_t>());
  if (json.is_number()) return Item(json.get<double>());
  if (json.is_string()) return from_text(json.get_ref<const std::string&>());
  if (json.is_array()) {
    Item::List list;
    for (const nlohmann::json& element : json) list.push_back(from_json(element));
    return Item(std::move(list));
  }
  if (!json.is_object()) return {};
  Item::Entries entries;
  for (const auto& [key, value] : json.items()) entries.emplace_back(key, from_json(value));
  return Item(std::move(entries));
}

void collect_leaves(const Item& item, std::vector<const Item*>& leaves) {
  if (const auto* list = item.as<Item::List>()) {
    for (const Item& element : *list) collect_leaves(element, leaves);
  } else if (const auto* entries = item.as<Item::Entries>()) {
    for (const auto& entry : *entries) collect_leaves(entry.second, leaves);
  } else {
    leaves.push_back(&item);
  }
}

Ints nested_shape(const Item& item) {
  const auto* list = item.as<Item::List>();
  if (list == nullptr) return {};
  Ints shape = list->empty() ? Ints() : nested_shape(list->front());
  for (size_t i = 1; i < list->size(); ++i) {
    if (nested_shape((*list)[i]) != shape) throw invalid("the rows of a constant differ in length");
  }
  shape.insert(shape.begin(), std::ssize(*list));
  return shape;
}

DType natural_dtype(const std::vector<const Item*>& numbers) {
  const auto is_bool = [](const Item* number) { return number->as<bool>() != nullptr; };
  if (std::ranges::any_of(numbers, [](const Item* number) { return number->as<double>(); })) return DType::kF32;
  if (!numbers.empty() && std::ranges::all_of(numbers, is_bool)) return DType::kBool;
  const auto is_small = [](const Item* number) { return std::in_range<int32_t>(number->integer()); };
  return std::ranges::all_of(numbers, is_small) ? DType::kI32 : DType::kI64;
}

}  // namespace

Item Item::parse(std::string_view json) {
  try {
    return from_json(nlohmann::json::parse(to_strict_json(json)));
  } catch (const nlohmann::json::exception& error) {
    throw invalid("the model's description is not valid JSON: {}",
                  escape(std::string_view(error.what()).substr(0, 200)));
  }
}

const Item& Item::operator[](std::string_view key) const {
  static const Item kNone;
  const auto found = std::ranges::find(entries(), key, &Entries::value_type::first);
  return found != entries().end() ? found->second : kNone;
}

const Item::Entries& Item::entries() const {
  static const Entries kEmpty;
  return as<Entries>() != nullptr ? *as<Entries>() : kEmpty;
}

int64_t Item::integer(std::optional<int64_t> fallback) const {
  if (is_none() && fallback) return *fallback;
  if (const auto* whole = as<int64_t>()) return *whole;
  if (const auto* truth = as<bool>()) return *truth ? 1 : 0;
  const auto* number = as<double>();
  if (number == nullptr || std::trunc(*number) != *number || std::abs(*number) > 0x1p62) throw mismatch("an integer");
  return static_cast<int64_t>(*number);
}

double Item::real(std::optional<double> fallback) const {
  if (is_none() && fallback) return *fallback;
  if (const auto* number = as<double>()) return *number;
  if (as<Tensor>() != nullptr && as<Tensor>()->count() == 1) return as<Tensor>()->to_vector<double>()[0];
  if (!is_number()) throw mismatch("a number");
  return static_cast<double>(integer());
}

std::string Item::text(std::optional<std::string_view> fallback) const {
  if (is_none() && fallback) return std::string(*fallback);
  if (as<std::string>() == nullptr) throw mismatch("a string");
  return *as<std::string>();
}

const Item::List& Item::list() const {
  if (as<List>() == nullptr) throw mismatch("a list");
  return *as<List>();
}

Ints Item::integers(size_t count) const {
  if (is_none()) return {};
  if (const auto* stored = as<Tensor>()) return stored->to_vector<int64_t>();
  if (as<List>() == nullptr) return Ints(count, integer());
  Ints values;
  for (const Item& element : list()) values.push_back(element.integer());
  return values;
}

DType Item::dtype(std::optional<DType> fallback) const {
  if (is_none() && fallback) return *fallback;
  const std::string spelling = text();
  for (int code = 0; code < kDTypeCount; ++code) {
    if (name(static_cast<DType>(code)) == spelling) return static_cast<DType>(code);
  }
  if (spelling == "float") return DType::kF32;
  if (spelling == "int") return DType::kI64;
  throw unsupported("the type {} is not supported", quote(spelling));
}

std::vector<const Item*> Item::leaves() const {
  std::vector<const Item*> found;
  collect_leaves(*this, found);
  return found;
}

Tensor Item::tensor(std::optional<DType> dtype) const {
  if (const auto* stored = as<Tensor>()) return *stored;
  const std::vector<const Item*> numbers = leaves();
  const Ints shape = nested_shape(*this);
  if (product(shape) != std::ssize(numbers) || !std::ranges::all_of(numbers, &Item::is_number)) {
    throw mismatch("a tensor");
  }
  const DType natural = natural_dtype(numbers);
  const auto gathered = [&]<typename T>(T (Item::*read)(std::optional<T>) const) {
    std::vector<T> values;
    for (const Item* number : numbers) values.push_back((number->*read)(std::nullopt));
    return Tensor::of(dtype.value_or(natural), shape, values);
  };
  return is_float(natural) ? gathered(&Item::real) : gathered(&Item::integer);
}

Error Item::mismatch(std::string_view wanted) const {
  constexpr std::array kKinds{"nothing", "a bool",       "an integer", "a number", "a string",
                              "a list",  "a dictionary", "an array",   "a tensor", "a tensor"};
  return invalid("expected {}, but found {}", wanted, kKinds[content_.index()]);
}

}  // namespace stretto::keras
