#include "formats/keras/call.h"

#include <algorithm>

#include "base/text.h"
#include "formats/keras/scope.h"
#include "ir/composites/shapes.h"

namespace stretto::keras {
namespace {

// Until then, keras.ops narrowed a float64 array to float32.
constexpr Version kKeepsFloat64{3, 12};

/// Nothing for an operation, whose "dtype" is an argument, and for the layers that state an integer type.
std::optional<DType> compute_type(const Layer& layer) {
  constexpr std::string_view kMixed = "mixed_";
  const std::string policy = policy_name(layer);
  if (layer.role != Layer::Role::kLayer || function_of(layer) != layer.kind) return std::nullopt;
  if (policy.find("float") == std::string::npos) return std::nullopt;
  return Item(policy.starts_with(kMixed) ? policy.substr(kMixed.size()) : policy).dtype();
}

Item find_argument(const Parameter& parameter, const Item& keywords, const Item& config) {
  bool is_given = false;
  for (const Item* source : {&keywords, &config}) {
    for (const auto& [key, value] : source->entries()) {
      if (std::ranges::count(parameter.spellings, key) == 0) continue;
      if (!value.is_none()) return value;
      is_given = true;
    }
  }
  return is_given || parameter.fallback.empty() ? Item() : Item::parse(parameter.fallback);
}

bool has_tensors(const Item& item) {
  return std::ranges::any_of(item.leaves(), [](const Item* leaf) { return leaf->as<Flow>() != nullptr; });
}

DType common_type(DType a, DType b) {
  if (a == b || b == DType::kBool) return a;
  if (a == DType::kBool) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (size_of(a) < size_of(b)) std::swap(a, b);
  if (is_float(a)) return is_half(a) ? DType::kF32 : a;
  if (is_unsigned(a) == is_unsigned(b) || (!is_unsigned(a) && size_of(a) > size_of(b))) return a;
  return size_of(a) == 1 ? DType::kI16 : size_of(a) == 2 ? DType::kI32 : DType::kI64;
}

}  // namespace

std::vector<Parameter> parameters_of(const Definition& definition) {
  std::vector<Parameter> parameters;
  for (std::string_view word : split_words(definition.parameters)) {
    if (word == "...") continue;
    const bool takes_rest = word.starts_with('*');
    word.remove_prefix(takes_rest ? 1 : 0);
    const size_t equals = std::min(word.find('='), word.size());
    parameters.push_back(
        {split_words(word.substr(0, equals), '|'), word.substr(std::min(equals + 1, word.size())), takes_rest});
  }
  return parameters;
}

std::string policy_name(const Layer& layer) {
  const Item& policy = layer.config["dtype"];
  if (policy.as<std::string>() != nullptr) return policy.text();
  const Item& config = policy["config"];
  if (!config["mode"].is_none()) return config["mode"].text() + "_from_" + config["source_name"].text("");
  return config["name"].text("");
}

Call::Call(Builder& b, Scope& scope, const Layer& layer, const Item::List& positional, const Item& keywords)
    : b_(b), scope_(scope), layer_(layer), masks_(keywords["mask"]), policy_(compute_type(layer)) {
  // The "dtype" in the configuration of a TFOpLambda is the layer's, not the function's.
  const Item config = function_of(layer) == layer.kind ? layer.config : Item();
  auto next = positional.begin();
  for (const Parameter& parameter : parameters_of(*layer.definition)) {
    if (next == positional.end()) {
      arguments_.emplace_back(parameter.spellings[0], find_argument(parameter, keywords, config));
    } else if (parameter.takes_rest) {
      arguments_.emplace_back(parameter.spellings[0], Item(Item::List(next, positional.end())));
      next = positional.end();
    } else {
      arguments_.emplace_back(parameter.spellings[0], *next++);
    }
    if (parameter.spellings[0] == "mask") masks_ = arguments_.back().second;
  }
  if (next != positional.end()) throw unsupported("it is called with {} positional arguments", positional.size());
}

const Writer& Call::writer() const { return scope_.file().writer; }

const Item& Call::operator[](std::string_view name) const {
  static const Item kAbsent;
  const auto found = std::ranges::find_if(arguments_, [&](const auto& argument) { return argument.first == name; });
  return found != arguments_.end() ? found->second : kAbsent;
}

const Item& Call::at(size_t index) const { return arguments_.at(index).second; }

Error Call::unknown_choice(std::string_view name) const {
  return unsupported("{}={} is not supported", name, quote((*this)[name].text("None")));
}

DType Call::dtype() const {
  if (policy_) return *policy_;
  for (const Item* leaf : at(0).leaves()) {
    if (const auto* flow = leaf->as<Flow>(); flow != nullptr && is_float(flow->value->dtype()))
      return flow->value->dtype();
  }
  return DType::kF32;
}

Value* Call::autocast(Value* x) const { return policy_ && is_float(x->dtype()) ? b_.cast(x, *policy_) : x; }

Value* Call::tensor(const Item& item, std::optional<DType> dtype) const {
  if (const auto* flow = item.as<Flow>()) return flow->value;
  if (item.as<Item::List>() == nullptr || !has_tensors(item)) return b_.constant(item.tensor(dtype));
  // Keras 2 writes a layer's lone input as a list of one.
  if (item.list().size() == 1 && &item == &at(0) && function_of(layer_) == layer_.kind)
    return tensor(item.list()[0], dtype);
  return stack(b_, promoted(item), 0);
}

Value* Call::optional(std::string_view name) const {
  const Item& item = (*this)[name];
  return item.is_none() ? nullptr : autocast(tensor(item));
}

Flows Call::flows(size_t index) const {
  Flows found;
  for (const Item* leaf : at(index).leaves()) {
    if (leaf->is_none()) continue;
    const auto* flow = leaf->as<Flow>();
    found.push_back({autocast(tensor(*leaf)), flow != nullptr ? flow->mask : nullptr});
  }
  if (index > 0) return found;
  if (found.empty()) throw invalid("it has no input");
  const std::vector<const Item*> masks = masks_.leaves();
  for (size_t i = 0; i < std::min(masks.size(), found.size()); ++i) {
    if (!masks[i]->is_none()) found[i].mask = b_.cast(tensor(*masks[i]), DType::kBool);
  }
  return found;
}

Shape Call::sizes(const Item& item) const {
  if (!has_tensors(item)) return to_shape(item.integers());
  if (item.as<Item::List>() == nullptr) return b_.read_sizes(tensor(item));
  Shape shape;
  for (const Item& element : item.list()) shape = joined(std::move(shape), sizes(element));
  return shape;
}

Values Call::promoted(const Item& list) const {
  const Item::List& items = list.list();
  if (items.empty()) throw invalid("it has no input");
  Values values;
  std::optional<DType> strong;
  DType weak = DType::kBool;
  for (const Item& item : items) {
    const DType own = values.emplace_back(tensor(item))->dtype();
    if (has_tensors(item) || (own == DType::kF64 && since(kKeepsFloat64))) {
      strong = common_type(strong.value_or(own), own);
    } else {
      weak = common_type(weak, own == DType::kF64 ? DType::kF32 : own);
    }
  }
  const bool yields = strong && (is_float(*strong) || (is_integer(*strong) && !is_float(weak)));
  const DType dtype = yields ? *strong : common_type(strong.value_or(weak), weak);
  // A Python float is read again, so that a float64 model gets all its digits.
  for (size_t i = 0; i < items.size(); ++i)
    values[i] = b_.cast(items[i].is_number() ? tensor(items[i], dtype) : values[i], dtype);
  return values;
}

Values Call::operands(size_t count) const {
  Item::List items;
  for (size_t i = 0; i < count; ++i) items.push_back(at(i));
  return promoted(Item(std::move(items)));
}

Value* Call::weight(std::string_view name, std::optional<DType> dtype) const {
  const auto found = layer_.weights.find(name);
  return found != layer_.weights.end() ? b_.cast(b_.constant(found->second), dtype.value_or(this->dtype())) : nullptr;
}

Value* Call::weight(std::string_view name, const Shape& shape, std::optional<DType> dtype) const {
  Value* stored = weight(name, dtype);
  const auto fits = [](const Dim& size, const Dim& wanted) {
    return wanted == -1 || !provably_different(size, wanted);
  };
  if (stored != nullptr && !std::ranges::equal(stored->shape(), shape, fits)) {
    throw invalid("its {} has the shape {}, but its input and options call for {}", name, to_string(stored->shape()),
                  to_string(shape));
  }
  return stored;
}

Value* Call::activate(Builder& b, Value* x, std::string_view attribute) const {
  const Layer* activation = layer_.part(attribute);
  return activation != nullptr ? b.cast(scope_.apply(b, *activation, {argument(x)}).at(0).value, x->dtype()) : x;
}

const Layer& Call::part(std::string_view attribute) const {
  if (layer_.part(attribute) == nullptr) throw invalid("it has no {}", attribute);
  return *layer_.part(attribute);
}

bool Call::channels_first() const {
  return choice<bool>("data_format",
                      {{"channels_last", false}, {"channels_first", true}, {"NHWC", false}, {"NCHW", true}});
}

}  // namespace stretto::keras
