#include "formats/torch/aten/custom.h"

#include <algorithm>

#include "base/error.h"
#include "ir/composites/custom.h"

namespace stretto::torch {
namespace {

// No operator takes lists nested more deeply, and a list may hold itself.
constexpr int kMaxNesting = 3;

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    json += is_plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return json + '"';
}

/// Writes arguments as JSON, and collects those that must be inputs.
class ArgumentWriter {
 public:
  explicit ArgumentWriter(Memory& memory) : memory_(memory) {}

  std::string write(const Item& item, int depth = 0) {
    if (item.is<None>()) return "null";
    if (item.is<Device>()) return R"({"device": "cpu"})";
    if (const auto* flag = item.as<bool>()) return *flag ? "true" : "false";
    if (const auto* text = item.as<std::string>()) return json_string(*text);
    if (const auto* size = item.as<Dim>()) return write_size(*size);
    if (const auto* tensor = item.as<TensorRef>()) return input("tensor", memory_.read(*tensor));
    if (const auto* number = item.as<Deferred>()) return input("number", memory_.read(number->value));
    if (const auto* real = item.as<double>()) {
      return std::isfinite(*real) ? fmt::format("{:.17e}", *real) : fmt::format(R"({{"float": "{}"}})", *real);
    }
    if (item.elements() == nullptr || depth >= kMaxNesting) {
      throw unsupported("a {} cannot be passed to an operator that runs in PyTorch", describe(item));
    }
    std::string list;
    for (const Item& element : *item.elements()) list += (list.empty() ? "" : ", ") + write(element, depth + 1);
    return '[' + list + ']';
  }

  const Values& inputs() const { return inputs_; }

 private:
  /// A size goes as a shape, since that is all that the rule for the result's shape can see.
  std::string write_size(const Dim& size) {
    if (size.is_constant()) return std::to_string(size.value());
    return input("size", memory_.builder().full(DType::kI64, {0, max(size, 0), max(-size, 0)}, 0));
  }

  std::string input(std::string_view kind, Value* value) {
    inputs_.push_back(value);
    return fmt::format(R"({{"{}": {}}})", kind, inputs_.size() - 1);
  }

  Memory& memory_;
  Values inputs_;
};

Item to_item(Memory& memory, const Values& results) {
  if (results.empty()) throw unsupported("an operator that only changes its arguments cannot be a custom one");
  Items tensors;
  for (Value* result : results) tensors.emplace_back(memory.create(result));
  return tensors.size() == 1 ? tensors[0] : make_tuple(std::move(tensors));
}

/// A number or a list of them.
Tensor to_attribute(Memory& memory, const Item& item, std::string_view name) {
  const Items numbers = item.elements() != nullptr ? *item.elements() : Items{item};
  std::vector<double> values;
  DType dtype = DType::kI64;
  for (const Item& number : numbers) {
    if (number.number_type() == DType::kF64) dtype = DType::kF32;
    Value* scalar = to_scalar(memory, number, DType::kF64);
    values.push_back(memory.builder().assume_constant(scalar, name).to_vector<double>()[0]);
  }
  return Tensor::of(dtype, item.elements() != nullptr ? Ints{std::ssize(values)} : Ints{}, values);
}

}  // namespace

Item call_fallback(Memory& memory, std::string_view name, const Arguments& arguments, const CustomFactory& factory) {
  ArgumentWriter writer(memory);
  const std::string positional = writer.write(make_list(arguments.positional));
  std::string keywords;
  for (const auto& [keyword, item] : arguments.keywords) {
    keywords += fmt::format("{}{}: {}", keywords.empty() ? "" : ", ", json_string(keyword), writer.write(item));
  }
  const std::string json = fmt::format(R"({{"args": {}, "kwargs": {{{}}}}})", positional, keywords);
  const auto kernel = factory({{"operator", std::string(name)}, {"arguments", json}}, 0);
  return to_item(memory, call_custom(memory.builder(), kernel, writer.inputs()));
}

Item call_user_operator(Memory& memory, const Arguments& arguments, const CustomFactory& factory) {
  Values inputs;
  std::vector<CustomAttribute> attributes;
  const auto add = [&](const std::string& name, const Item& item) {
    const Items parts = item.elements() != nullptr ? *item.elements() : Items{item};
    if (!parts.empty() && std::ranges::all_of(parts, &Item::is<TensorRef>)) {
      for (const Item& part : parts) inputs.push_back(memory.read(*part.as<TensorRef>()));
    } else if (const auto* text = item.as<std::string>()) {
      attributes.push_back({name, *text});
    } else if (!item.is<None>() && !item.is<Device>()) {
      attributes.push_back({name, to_attribute(memory, item, name)});
    }
  };
  for (size_t i = 0; i < arguments.positional.size(); ++i) add(std::to_string(i), arguments.positional[i]);
  for (const auto& [name, item] : arguments.keywords) add(name, item);
  const auto kernel = factory(std::move(attributes), arguments.results);
  return to_item(memory, call_custom(memory.builder(), kernel, std::move(inputs)));
}

}  // namespace stretto::torch
