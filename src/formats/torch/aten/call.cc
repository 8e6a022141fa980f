#include "formats/torch/aten/call.h"

#include "base/text.h"

namespace stretto::torch {

const Item& Call::item(Key key) const {
  static const Item kNone;
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (std::cmp_equal(i, key.position) || signature_.parameters[i].name == key.name) return bound_[i];
  }
  return kNone;
}

std::string_view Call::name_of(Key key) const {
  return key.position >= 0 ? signature_.parameters.at(key.position).name : key.name;
}

TensorRef Call::tensor(Key key) const {
  const Item& given = item(key);
  if (const auto* tensor = given.as<TensorRef>()) return *tensor;
  const std::optional<DType> number = given.number_type();
  if (!number) throw invalid("{} must be a tensor, not {}", name_of(key), describe(given));
  return memory_.create(to_scalar(memory_, given, is_float(*number) ? DType::kF32 : *number));
}

Value* Call::operand(Key key, DType dtype) const {
  if (!has(key)) return nullptr;
  return item(key).is<TensorRef>() ? memory_.builder().cast(value(key), dtype) : to_scalar(memory_, item(key), dtype);
}

const Items& Call::list(Key key) const {
  static const Items kEmpty;
  const Items* elements = item(key).elements();
  if (elements == nullptr && has(key)) throw invalid("{} must be a list, not {}", name_of(key), describe(item(key)));
  return elements != nullptr ? *elements : kEmpty;
}

Values Call::values(Key key) const {
  Values values;
  for (const Item& element : list(key)) {
    const auto* tensor = element.as<TensorRef>();
    if (tensor == nullptr && !element.is<None>()) throw invalid("{} holds a {}", name_of(key), describe(element));
    values.push_back(tensor != nullptr ? memory_.read(*tensor) : nullptr);
  }
  return values;
}

Shape Call::sizes(Key key) const {
  Shape sizes;
  for (const Item& element : list(key)) sizes.push_back(to_dim(memory_, element));
  return sizes;
}

int64_t Call::integer(Key key) const { return memory_.builder().assume_constant(size(key), name_of(key)); }

Ints Call::integers(Key key) const {
  Ints integers;
  for (const Dim& size : sizes(key)) integers.push_back(memory_.builder().assume_constant(size, name_of(key)));
  return integers;
}

double Call::real(const Item& number, Key key) const {
  if (const auto* known = number.as<double>()) return *known;
  if (const auto* known = number.as<bool>()) return *known ? 1 : 0;
  return memory_.builder()
      .assume_constant(to_scalar(memory_, number, DType::kF64), name_of(key))
      .to_vector<double>()[0];
}

std::vector<double> Call::reals(Key key) const {
  std::vector<double> reals;
  for (const Item& element : list(key)) reals.push_back(real(element, key));
  return reals;
}

const std::string& Call::text(Key key) const {
  const auto* text = item(key).as<std::string>();
  if (text == nullptr) throw invalid("{} must be a string, not {}", name_of(key), describe(item(key)));
  return *text;
}

Error Call::unknown_choice(Key key) const {
  return unsupported("{}={} is not supported", name_of(key), quote(text(key)));
}

Item Call::apply(std::string_view name, Items positional) const {
  return call_operator(memory_, name, {std::move(positional)}, {});
}

}  // namespace stretto::torch
