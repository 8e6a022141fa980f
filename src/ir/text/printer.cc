// Writes a graph as text.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "ir/custom_operator.h"
#include "ir/text.h"

namespace stretto {
namespace {

using Strings = std::vector<std::string>;

std::string join(const Strings& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

std::string spell(const std::string& name) {
  constexpr std::array<std::string_view, 7> kReserved{"input", "output", "inf", "nan", "true", "false", "_"};
  return is_identifier(name) && std::ranges::find(kReserved, name) == kReserved.end() ? name : quote(name);
}

class Printer {
 public:
  Printer(int64_t max_elements, std::string indent) : max_elements_(max_elements), indent_(std::move(indent)) {}

  std::string print(const Graph& graph) {
    std::string text;
    SymbolSet taken;
    for (const Value* input : graph.inputs()) {
      // Names need not be unique, but labels must be.
      const bool usable = !input->name().starts_with('%') && taken.insert(input->name()).second;
      const std::string label = usable ? labels_[input] = spell(input->name()) : number(input);
      text += fmt::format("{}input {}{}: {}\n", indent_, label, usable ? "" : " " + quote(input->name()),
                          show(input->type()));
    }
    for (const Node& node : graph.nodes()) text += indent_ + statement(node) + '\n';
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      text +=
          fmt::format("{}output {} = {}\n", indent_, spell(graph.output_names()[i]), labels_.at(graph.outputs()[i]));
    }
    return text;
  }

 private:
  std::string number(const Value* value) { return labels_[value] = fmt::format("%{}", numbered_++); }

  std::string statement(const Node& node) {
    std::string text;
    if (const auto* constant = node.as<op::Constant>()) {
      text = number(node.output()) + " = " + show(constant->value);
    } else {
      Strings results;
      for (const Value* output : node.outputs()) results.push_back(number(output) + ": " + show(output->type()));
      Strings operands;
      for (const Value* input : node.inputs()) operands.push_back(input != nullptr ? labels_.at(input) : "_");
      text = join(results) + (results.empty() ? "" : " = ") +
             std::visit([&](const auto& kind) { return call(kind, operands); }, node.op());
    }
    const Origin& origin = node.origin();
    if (origin.name.empty() && origin.kind.empty()) return text;
    return fmt::format("{} @ {} {}", text, quote(origin.name), quote(origin.kind));
  }

  template <typename T>
  std::string call(const T& op, Strings& arguments) const {
    std::string function(T::kName);
    T defaults{};
    if constexpr (std::is_same_v<T, op::Unary> || std::is_same_v<T, op::Binary>) {
      function = name(op.fn);
      defaults.fn = op.fn;
    }
    if constexpr (std::is_same_v<T, op::Unary>) {
      if (op == op::kRelu && !std::signbit(op.a)) return "relu(" + join(arguments) + ')';
    }
    add_attributes(op, defaults, arguments);
    return function + '(' + join(arguments) + ')';
  }

  template <typename T>
  Strings show_fields(const T& object) const {
    return std::apply([this](const auto&... field) { return Strings{this->show(field)...}; }, object.fields());
  }

  template <typename T>
  void add_attributes(const T& object, const T& defaults, Strings& items) const {
    add_differences(T::kFields, show_fields(object), show_fields(defaults), items);
  }

  static void add_differences(std::string_view names, const Strings& values, const Strings& defaults, Strings& items) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != defaults[i]) items.push_back(fmt::format("{}={}", list_item(names, i), values[i]));
    }
  }

  template <typename T>
    requires std::is_arithmetic_v<T>
  static std::string show(T value) {
    return fmt::format("{}", value);
  }
  static std::string show(NamedEnum auto value) { return name(value); }
  static std::string show(DType dtype) { return std::string(short_name(dtype)); }
  static std::string show(const std::string& text) { return quote(text); }
  static std::string show(const Dim& dim) { return to_string(dim); }
  static std::string show(const Type& type) { return show(type.dtype) + to_string(type.shape); }
  static std::string show(const std::shared_ptr<const CustomOperator>& kernel) {
    return kernel ? quote(kernel->name()) : "";
  }

  std::string show(const std::shared_ptr<Graph>& graph) const {
    return graph ? "{\n" + Printer(max_elements_, indent_ + "  ").print(*graph) + indent_ + '}' : "";
  }

  std::string show(const Tensor& tensor) const {
    if (!tensor) return "";
    const std::string type = show(type_of(tensor));
    if (tensor.count() > max_elements_) return type + " ...";
    const DType dtype = tensor.dtype();
    const Strings elements = dtype == DType::kF64 ? show_each(tensor.to_vector<double>())
                             : is_float(dtype)    ? show_each(tensor.to_vector<float>())
                             : is_unsigned(dtype) ? show_each(tensor.to_vector<uint64_t>())
                                                  : show_each(tensor.to_vector<int64_t>());
    return type + " {" + join(elements) + '}';
  }

  template <typename T>
  Strings show_each(const std::vector<T>& values) const {
    Strings items;
    items.reserve(values.size());
    for (const T& value : values) items.push_back(show(value));
    return items;
  }

  template <typename T>
  std::string show(const std::vector<T>& values) const {
    return '[' + join(show_each(values)) + ']';
  }

  template <typename... Kinds>
  std::string show(const std::variant<Kinds...>& choice) const {
    return std::visit([this](const auto& kind) { return this->show(kind); }, choice);
  }

  /// An operator as an attribute reads "gelu" or "elu(a=1)", and any other struct "{kernel=[3]}".
  template <HasFields T>
  std::string show(const T& object) const {
    Strings items;
    if constexpr (requires { T::kName; }) {
      const std::string text = call(object, items);
      return items.empty() ? text.substr(0, text.find('(')) : text;
    } else {
      add_attributes(object, T{}, items);
      return '{' + join(items) + '}';
    }
  }

  int64_t max_elements_;
  std::string indent_;
  std::unordered_map<const Value*, std::string> labels_;
  int64_t numbered_ = 0;
};

}  // namespace

std::string to_text(const Graph& graph, int64_t max_elements) { return Printer(max_elements, "").print(graph); }

}  // namespace stretto
