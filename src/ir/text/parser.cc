// Reads a graph from text.
#include <algorithm>

#include "base/text.h"
#include "ir/text.h"
#include "ir/text/scanner.h"

namespace stretto {
namespace {

Graph read_graph(Scanner& in);

// ---- Operators by name ----

template <NamedEnum Enum>
bool find_by_name(std::string_view word, Enum& value) {
  for (int i = 0; !name(static_cast<Enum>(i)).empty(); ++i) {
    if (name(static_cast<Enum>(i)) == word) {
      value = static_cast<Enum>(i);
      return true;
    }
  }
  return false;
}

template <typename T>
  requires requires { T::kName; }
bool find_by_name(std::string_view word, T& op) {
  if constexpr (std::is_same_v<T, op::Unary>) {
    if (word == "relu") op = op::kRelu;
    return word == "relu" || find_by_name(word, op.fn);
  } else if constexpr (std::is_same_v<T, op::Binary>) {
    return find_by_name(word, op.fn);
  } else {
    return word == T::kName;
  }
}

template <typename... Kinds>
bool find_by_name(std::string_view word, std::variant<Kinds...>& choice) {
  return (find_by_name(word, choice.template emplace<Kinds>()) || ...);
}

template <typename T>
void read_name(Scanner& in, T& value, std::string_view what) {
  const std::string word = in.name();
  if (!find_by_name(word, value)) throw invalid("there is no {} {}", what, quote(word));
}

// ---- Attributes ----

template <HasFields T>
void read(Scanner& in, T& object);
template <typename... Kinds>
void read(Scanner& in, std::variant<Kinds...>& choice);

void read(Scanner& in, bool& value) { value = in.number<int64_t>() != 0; }
void read(Scanner& in, int64_t& value) { value = in.number<int64_t>(); }
void read(Scanner& in, float& value) { value = in.number<float>(); }
void read(Scanner& in, std::string& value) { value = in.name(); }
void read(Scanner& in, DType& value) { value = in.dtype(); }
void read(Scanner& in, Dim& value) { value = in.dim(); }
void read(Scanner& in, Type& value) { value = in.type(); }
void read(Scanner& in, Tensor& value) { value = in.tensor(); }
void read(Scanner& in, NamedEnum auto& value) { read_name(in, value, "choice"); }

void read(Scanner& in, std::shared_ptr<const CustomOperator>& /*kernel*/) {
  throw unsupported("the kernel of the custom operator {} cannot be read from text", quote(in.name()));
}

void read(Scanner& in, std::shared_ptr<Graph>& graph) {
  in.expect('{');
  graph = std::make_shared<Graph>(read_graph(in));
  in.expect('}');
}

template <typename T>
void read(Scanner& in, std::vector<T>& values) {
  in.expect('[');
  values.clear();
  in.list(']', [&] { read(in, values.emplace_back()); });
}

/// `name=value`.
template <HasFields T>
void read_attribute(Scanner& in, T& object) {
  bool found = false;
  for_each_field(object, [&](std::string_view field_name, auto& field) {
    if (found || !in.accept_word(field_name)) return;
    found = true;
    in.expect('=');
    read(in, field);
  });
  if (!found) throw in.expected(fmt::format("one of the attributes ({})", T::kFields));
}

template <typename... Kinds>
void read_attribute(Scanner& in, std::variant<Kinds...>& choice) {
  std::visit([&](auto& kind) { read_attribute(in, kind); }, choice);
}

/// An operator as an attribute: "gelu" or "elu(a=1)".
template <typename T>
void read_function(Scanner& in, T& function) {
  read_name(in, function, "function");
  if (in.accept('(')) in.list(')', [&] { read_attribute(in, function); });
}

/// A window need give only its kernel.
void complete(op::Window& window) {
  const size_t rank = window.kernel.size();
  if (window.strides.empty()) window.strides.assign(rank, 1);
  if (window.dilations.empty()) window.dilations.assign(rank, 1);
  if (window.pad_before.empty()) window.pad_before.assign(rank, 0);
  if (window.pad_after.empty()) window.pad_after.assign(rank, 0);
}

template <HasFields T>
void read(Scanner& in, T& object) {
  if constexpr (requires { T::kName; }) {
    read_function(in, object);
  } else {
    in.expect('{');
    in.list('}', [&] { read_attribute(in, object); });
    if constexpr (std::is_same_v<T, op::Window>) complete(object);
  }
}

template <typename... Kinds>
void read(Scanner& in, std::variant<Kinds...>& choice) {
  read_function(in, choice);
}

// ---- Statements ----

class Parser {
 public:
  explicit Parser(Scanner& in) : in_(in) {}

  Graph parse() && {
    while (!in_.at_end() && in_.peek() != '}') {
      if (in_.accept_word("input")) {
        input();
      } else if (in_.accept_word("output")) {
        output();
      } else if (in_.peek_past_word() == '(') {
        call();
      } else {
        assignment();
      }
    }
    return std::move(graph_);
  }

 private:
  void define(const std::string& label, Value* value) {
    if (!values_.emplace(label, value).second) throw invalid("{} is defined twice", quote(label));
  }

  Value* find(const std::string& label) const {
    const auto found = values_.find(label);
    if (found == values_.end()) throw invalid("{} is not defined", quote(label));
    return found->second;
  }

  void input() {
    do {
      const std::string label = in_.name();
      std::string given_name = in_.peek() == '"' ? in_.name() : label;
      in_.expect(':');
      define(label, graph_.add_input(std::move(given_name), in_.type()));
    } while (in_.accept(','));
  }

  void output() {
    do {
      const std::string label = in_.name();
      graph_.add_output(label, in_.accept('=') ? single(expression()) : find(label));
    } while (in_.accept(','));
  }

  void assignment() {
    std::vector<std::pair<std::string, std::optional<Type>>> results;
    do {
      std::string label = in_.name();
      results.emplace_back(std::move(label), in_.accept(':') ? std::optional(in_.type()) : std::nullopt);
    } while (in_.accept(','));
    in_.expect('=');
    const Values values = expression();
    if (values.size() != results.size()) {
      throw invalid("{} cannot name {}", plural(std::ssize(results), "label"), plural(std::ssize(values), "result"));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const auto& [label, type] = results[i];
      if (type && *type != values[i]->type()) {
        throw invalid("{} is {}, not {}", quote(label), describe(values[i]->type()), describe(*type));
      }
      define(label, values[i]);
    }
  }

  static Value* single(const Values& values) {
    if (values.size() != 1) throw invalid("expected one value, got {}", values.size());
    return values[0];
  }

  Values expression() {
    if (in_.peek_dtype() && in_.peek_past_word() == '[') return add(op::Constant{in_.tensor()}, {});
    return in_.peek_past_word() == '(' ? call() : Values{find(in_.name())};
  }

  Values call() {
    Op op;
    read_name(in_, op, "operator");
    in_.expect('(');
    Values inputs;
    std::vector<std::pair<size_t, Scanner>> numbers;
    in_.list(')', [&] {
      if (in_.peek_past_word() == '=') {
        read_attribute(in_, op);
      } else if (in_.at_number()) {
        numbers.emplace_back(inputs.size(), in_);
        in_.number<double>();
        inputs.push_back(nullptr);
      } else {
        inputs.push_back(in_.accept_word("_") ? nullptr : single(expression()));
      }
    });
    // A bare number takes the type of the first operand that has one, leaving out a selection's condition.
    DType dtype = DType::kF32;
    for (size_t i = inputs.size(); i-- > (std::holds_alternative<op::Select>(op) ? 1 : 0);) {
      if (inputs[i] != nullptr) dtype = inputs[i]->dtype();
    }
    for (auto& [index, number] : numbers)
      inputs[index] = graph_.add_node(op::Constant{number.scalar(dtype)}, {}).output();
    return add(std::move(op), std::move(inputs));
  }

  Values add(Op op, Values inputs) {
    Origin origin;
    if (in_.accept('@')) origin = {in_.name(), in_.name()};
    return graph_.add_node(std::move(op), std::move(inputs), std::move(origin)).outputs();
  }

  Scanner& in_;
  Graph graph_;
  std::map<std::string, Value*> values_;
};

Graph read_graph(Scanner& in) { return Parser(in).parse(); }

}  // namespace

Graph parse_graph(std::string_view text) {
  Scanner in(text);
  try {
    Graph graph = read_graph(in);
    if (!in.at_end()) throw in.expected("a statement");
    return graph;
  } catch (const Error& error) {
    throw error.within(fmt::format("line {}", in.line()));
  }
}

}  // namespace stretto
