#include "formats/onnx/call.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/fixed_list.h"
#include "formats/onnx/scope.h"

namespace stretto::onnx {
namespace {

Error wrong_type(std::string_view name, std::string_view expected) {
  return invalid("the attribute {} must be {}", quote(name), expected);
}

}  // namespace

int64_t Call::opset() const { return scope_.opset(node_.domain); }

const std::string& Call::producer() const { return scope_.model().producer; }

Value* Call::input(size_t index) const { return expect_tensor(item(index), fmt::format("input {}", index)); }

Value* Call::optional(size_t index) const {
  return std::holds_alternative<Nothing>(item(index)) ? nullptr : input(index);
}

Value* Call::optional_scalar(size_t index) const { return optional(index) != nullptr ? scalar(index) : nullptr; }

Value* Call::scalar(size_t index) const {
  Value* x = input(index);
  if (provably_different(product(x->shape()), 1)) {
    throw invalid("input {} must have one element, not the shape {}", index, to_string(x->shape()));
  }
  return scope_.builder().reshape(x, {});
}

Values Call::inputs() const {
  Values values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

Dim Call::size(size_t index, bool natural) const {
  Builder& b = scope_.builder();
  return b.read_sizes(b.cast(scalar(index), DType::kI64), natural).at(0);
}

std::optional<Shape> Call::sizes(std::string_view name, size_t index, bool natural) const {
  if (Value* x = optional(index)) return scope_.builder().read_sizes(x, natural);
  return has(name) ? std::optional(to_shape(integers(name))) : std::nullopt;
}

std::optional<Ints> Call::fixed_integers(std::string_view name, size_t index) const {
  if (Value* x = optional(index)) {
    return fixed_list(scope_.builder(), x, fmt::format("the input {}", quote(name))).to_vector<int64_t>();
  }
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

void Call::refuse_input(size_t index, std::string_view what) const {
  if (optional(index) != nullptr) throw unsupported("{} (input {}) is not supported", what, index);
}

const AttributeProto* Call::attribute(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  return found != node_.attributes.end() ? scope_.resolve(*found) : nullptr;
}

const AttributeProto& Call::required(std::string_view name) const {
  if (const AttributeProto* found = attribute(name)) return *found;
  throw invalid("the attribute {} is missing", quote(name));
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Ints values = integers(name);
  if (values.size() != 1) throw wrong_type(name, "an integer");
  return values[0];
}

float Call::real(std::string_view name, std::optional<float> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::vector<float> values = reals(name);
  if (values.size() != 1) throw wrong_type(name, "a number");
  return values[0];
}

std::string Call::text(std::string_view name, std::optional<std::string_view> fallback) const {
  if (fallback && !has(name)) return std::string(*fallback);
  const Names& values = required(name).strings;
  if (values.size() != 1) throw wrong_type(name, "a string");
  return values[0];
}

Ints Call::integers(std::string_view name, std::optional<Ints> fallback) const {
  if (fallback && !has(name)) return std::move(*fallback);
  const AttributeProto& found = required(name);
  if (!found.strings.empty() || found.tensor || found.graph) throw wrong_type(name, "made of integers");
  Ints values = found.integers;
  for (const float value : found.floats) {
    if (value != std::floor(value)) throw wrong_type(name, "made of integers");
    values.push_back(convert<int64_t>(value));
  }
  return values;
}

std::vector<float> Call::reals(std::string_view name) const {
  const AttributeProto* found = attribute(name);
  if (found == nullptr) return {};
  std::vector<float> values = found->floats;
  for (const int64_t value : found->integers) values.push_back(static_cast<float>(value));
  return values;
}

const Tensor& Call::tensor(std::string_view name) const {
  const std::optional<StoredTensor>& stored = required(name).tensor;
  if (!stored) throw wrong_type(name, "a tensor");
  return stored->get();
}

const GraphProto& Call::graph(std::string_view name) const {
  const AttributeProto& found = required(name);
  if (!found.graph) throw wrong_type(name, "a graph");
  return *found.graph;
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : to_dtype(integer(name));
}

Error Call::unknown_choice(std::string_view name) const {
  return unsupported("{} {} is not supported", name, quote(text(name)));
}

}  // namespace stretto::onnx
