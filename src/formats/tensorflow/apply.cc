#include "formats/tensorflow/apply.h"

#include "base/overloaded.h"
#include "base/text.h"
#include "formats/tensorflow/operators.h"

namespace stretto::tensorflow {
namespace {

Attribute to_attribute(const AttributeValue& value) {
  const Overloaded convert{
      [](int64_t integer) { return Attribute{.integers = {integer}}; },
      [](double real) { return Attribute{.reals = {static_cast<float>(real)}}; },
      [](const std::string& text) { return Attribute{.strings = {text}}; },
      [](DType dtype) { return Attribute{.integers = {type_code(dtype)}}; },
      [](const Ints& integers) { return Attribute{.integers = integers, .shapes = {integers}}; },
      [](const std::vector<double>& reals) { return Attribute{.reals = {reals.begin(), reals.end()}}; },
      [](const Tensor& tensor) { return Attribute{.reals = tensor.to_vector<float>()}; }};
  return std::visit(convert, value);
}

}  // namespace

bool can_apply(std::string_view kind) {
  return is_identity({.kind = std::string(kind)}) || find_tensor_converter(kind) != nullptr;
}

Values apply_operator(Builder& b, std::string_view kind, const AttributeValues& attributes, const Values& inputs) {
  auto converted = std::make_shared<Attributes>();
  for (const auto& [name, value] : attributes) converted->emplace(name, to_attribute(value));
  const Operation operation{.kind = std::string(kind), .attributes = std::move(converted)};
  if (is_identity(operation)) return inputs;
  const Converter converter = find_tensor_converter(kind);
  if (converter == nullptr) throw unsupported("the operator {} is not supported", escape(kind));
  Values outputs;
  for (const Item& item : converter(b, Call(b, operation, inputs, nullptr))) {
    outputs.push_back(expect_tensor(item, "the result"));
  }
  return outputs;
}

}  // namespace stretto::tensorflow
