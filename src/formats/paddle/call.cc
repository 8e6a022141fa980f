#include "formats/paddle/call.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/fixed_list.h"
#include "formats/paddle/scope.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

/// The key as a message shows it.
std::string spell(Key key) {
  std::string names = quote(key);
  for (size_t bar = names.find('|'); bar != std::string::npos; bar = names.find('|')) names.replace(bar, 1, "\" or \"");
  return names;
}

Error missing(Key key) { return invalid("the argument {} is missing", spell(key)); }

Error wrong_type(Key key, std::string_view expected) {
  return invalid("the argument {} must be {}", spell(key), expected);
}

Tensor numbers_of(const Attribute& attribute, Key key) {
  const auto& [integers, reals, texts] = attribute;
  if (!texts.empty() || (!integers.empty() && !reals.empty())) throw wrong_type(key, "numbers of one type");
  return reals.empty() ? Tensor::of(DType::kI64, {std::ssize(integers)}, integers)
                       : Tensor::of(DType::kF64, {std::ssize(reals)}, reals);
}

}  // namespace

bool Call::is_legacy() const { return scope_.program().generation == Generation::kLegacy; }

Call::Argument Call::find(Key key) const {
  while (true) {
    const std::string_view name = key.substr(0, key.find('|'));
    if (const Names& variables = variables_in(operation_.inputs, name); !variables.empty()) return {&variables};
    if (const auto found = operation_.attributes.find(name); found != operation_.attributes.end()) {
      const auto& [integers, reals, texts] = found->second;
      if (!integers.empty() || !reals.empty() || !texts.empty()) return {nullptr, &found->second};
    }
    if (name.size() == key.size()) return {};
    key.remove_prefix(name.size() + 1);
  }
}

bool Call::has(Key key) const {
  const Argument found = find(key);
  return found.variables != nullptr || found.attribute != nullptr;
}

Item Call::item(Key key) const {
  const Names* variables = find(key).variables;
  if (variables == nullptr) return Nothing();
  if (variables->size() == 1) return scope_.find(variables->front());
  Values tensors;
  for (const std::string& name : *variables) tensors.push_back(expect_tensor(scope_.find(name), quote(name)));
  return tensors;
}

Value* Call::input(Key key) const { return expect_tensor(item(key), "the input " + spell(key)); }

Value* Call::optional(Key key) const { return find(key).variables != nullptr ? input(key) : nullptr; }

Values Call::inputs(Key key) const {
  const Item given = item(key);
  const auto* several = std::get_if<Values>(&given);
  return several != nullptr && !several->empty() ? *several : Values{input(key)};
}

Value* Call::lod(Key key) const {
  const Item given = item(key);
  if (const auto* dense = std::get_if<Dense>(&given); dense != nullptr && dense->lod != nullptr) return dense->lod;
  throw invalid("the input {} has no LoD; a model's input has one only if it is declared with a lod_level", spell(key));
}

Value* Call::vector(Key key, DType dtype) const {
  Builder& b = scope_.builder();
  const Item given = item(key);
  if (find(key).variables == nullptr) return b.cast(b.constant(constant(key)), dtype);
  if (const auto* several = std::get_if<Values>(&given); several != nullptr && several->empty()) {
    return b.constant(Tensor(dtype, {0}));
  }
  Values parts = inputs(key);
  for (Value*& part : parts) part = b.cast(merge_axes(b, part, 0, part->rank()), dtype);
  return b.concat(std::move(parts), 0);
}

Shape Call::sizes(Key key, bool natural) const { return scope_.builder().read_sizes(vector(key), natural); }

Value* Call::scalar(Key key, DType dtype, std::optional<double> fallback) const {
  Builder& b = scope_.builder();
  if (!has(key) && fallback) return b.scalar(dtype, *fallback);
  if (!has(key)) throw missing(key);
  Value* numbers = vector(key, dtype);
  if (provably_different(numbers->size(0), 1)) throw wrong_type(key, "one number");
  return b.reshape(numbers, {});
}

Tensor Call::constant(Key key) const {
  const Argument found = find(key);
  if (found.attribute != nullptr) return numbers_of(*found.attribute, key);
  if (found.variables == nullptr) return {DType::kI64, {0}};
  const Item given = item(key);
  const auto* dense = std::get_if<Dense>(&given);
  Value* numbers = vector(key, dense != nullptr ? dense->value->dtype() : DType::kI64);
  return fixed_list(scope_.builder(), numbers, "the argument " + spell(key));
}

Ints Call::integers(Key key) const {
  const Tensor numbers = constant(key);
  const auto is_whole = [](double number) { return number == std::floor(number); };
  if (!std::ranges::all_of(numbers.to_vector<double>(), is_whole)) throw wrong_type(key, "made of integers");
  return numbers.to_vector<int64_t>();
}

std::vector<float> Call::reals(Key key) const { return constant(key).to_vector<float>(); }

int64_t Call::integer(Key key, std::optional<int64_t> fallback) const {
  const Ints values = integers(key);
  if (values.size() == 1) return values[0];
  if (values.empty() && fallback) return *fallback;
  throw values.empty() ? missing(key) : wrong_type(key, "one integer");
}

float Call::real(Key key, std::optional<float> fallback) const {
  const std::vector<float> values = reals(key);
  if (values.size() == 1) return values[0];
  if (values.empty() && fallback) return *fallback;
  throw values.empty() ? missing(key) : wrong_type(key, "one number");
}

std::string Call::text(Key key, std::optional<std::string_view> fallback) const {
  if (!has(key) && fallback) return std::string(*fallback);
  if (!has(key)) throw missing(key);
  const Attribute* attribute = find(key).attribute;
  if (attribute == nullptr || attribute->texts.size() != 1) throw wrong_type(key, "a string");
  return attribute->texts[0];
}

DType Call::dtype(Key key, std::optional<DType> fallback) const {
  const Attribute* attribute = find(key).attribute;
  const bool is_named = attribute != nullptr && !attribute->texts.empty();
  if (is_named ? text(key).starts_with("Undefined") : integer(key, -1) == -1) {
    if (fallback) return *fallback;
    throw missing(key);
  }
  if (const std::optional<DType> found = is_named ? find_dtype(text(key)) : find_dtype(integer(key))) return *found;
  throw unsupported("the element type {} is not supported", is_named ? quote(text(key)) : std::to_string(integer(key)));
}

bool Call::wants(std::string_view slot) const {
  return !std::ranges::all_of(variables_in(operation_.outputs, slot), &std::string::empty);
}

const Declaration& Call::declared_result() const {
  const bool has_result = !operation_.outputs.empty() && !operation_.outputs[0].variables.empty();
  return scope_.program().declaration(has_result ? operation_.outputs[0].variables[0] : "");
}

Error Call::unknown_choice(Key key) const {
  return unsupported("the value {} of {} is not supported", quote(text(key)), spell(key));
}

}  // namespace stretto::paddle
