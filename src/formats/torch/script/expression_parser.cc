#include "formats/torch/script/expression_parser.h"

#include <array>
#include <charconv>

#include "base/text.h"
#include "formats/torch/script/objects.h"

namespace stretto::torch::script {
namespace {

using Kind = Expression::Kind;
using Spelling = std::pair<std::string_view, std::string_view>;

// The longest chain of `elif` in PyTorch's own functions nests about thirty deep.
constexpr int kMaxDepth = 200;

/// The operators that are saved under the names of Python's functions. A fork runs at once, so its future is its value.
constexpr auto kFunctions = std::to_array<Spelling>({{"int", "aten::Int"},
                                                     {"float", "aten::Float"},
                                                     {"bool", "aten::Bool"},
                                                     {"str", "aten::str"},
                                                     {"print", "prim::Print"},
                                                     {"sorted", "aten::sorted"},
                                                     {"fork", "aten::wait"},
                                                     {"awaitable", "aten::wait"}});

/// Those that are saved as `annotate(type, tensor)`.
constexpr auto kConversions = std::to_array<Spelling>({{"int", "aten::IntImplicit"},
                                                       {"float", "aten::FloatImplicit"},
                                                       {"number", "aten::ScalarImplicit"},
                                                       {"Scalar", "aten::ScalarImplicit"}});

Expression literal(Item value) { return {.literal = std::move(value)}; }

Expression wrap(Kind kind, std::string_view name, Expression first) {
  Expression whole{kind, std::string(name)};
  whole.parts.push_back(std::move(first));
  return whole;
}

/// Nothing for a function that the archive defines.
std::string operator_named(std::string_view global) {
  if (global.starts_with("torch.")) return fmt::format("aten::{}", global.substr(6));
  if (const size_t dot = global.find('.', 4); global.starts_with("ops.") && dot != std::string_view::npos) {
    return fmt::format("{}::{}", global.substr(4, dot - 4), global.substr(dot + 1));
  }
  for (const auto& [function, name] : kFunctions) {
    if (function == global) return std::string(name);
  }
  return "";
}

Expression annotated(const Expression& type, Expression value) {
  for (const auto& [number, name] : kConversions) {
    if (number == type.name) return wrap(Kind::kOperator, name, std::move(value));
  }
  if (value.kind == Kind::kCall && value.parts[0].kind == Kind::kAttribute && value.parts[0].name == "tolist") {
    return wrap(Kind::kOperator, "prim::tolist", std::move(value.parts[0].parts[0]));
  }
  return value;
}

/// The calls that are syntax, since they take a type or a name.
std::optional<Expression> special_form(std::string_view function, std::vector<Expression>& parts) {
  if (function == "uninitialized") return literal(make_object<Uninitialized>());
  if (parts.size() != 2) return std::nullopt;
  if (function == "annotate") return annotated(parts[0], std::move(parts[1]));
  if (function == "unchecked_cast") return std::move(parts[1]);
  if (function == "isinstance") return Expression{Kind::kIsInstance, "", std::move(parts)};
  const auto* attribute = parts[1].literal.as<std::string>();
  if (function == "getattr" && attribute != nullptr) return wrap(Kind::kAttribute, *attribute, std::move(parts[0]));
  return std::nullopt;
}

template <typename T>
std::optional<T> parse_whole(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  return peek(ahead).kind != Token::Kind::kString && peek(ahead).text == text;
}

bool ExpressionParser::accept(std::string_view text) { return sees(text) && accept(peek().kind); }

bool ExpressionParser::accept(Token::Kind kind) {
  if (peek().kind != kind) return false;
  ++position_;
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) throw unexpected();
}

std::string ExpressionParser::expect(Token::Kind kind) {
  std::string text = peek().text;
  if (!accept(kind)) throw unexpected();
  return text;
}

Error ExpressionParser::unexpected() const {
  return invalid("line {}: {} is not expected here", peek().line,
                 peek().text.empty() ? "the end of a line or block" : quote(peek().text));
}

void ExpressionParser::descend() { reach(++depth_); }

void ExpressionParser::reach(int level) {
  if (level > kMaxDepth) throw over_limit("line {}: the code is nested more than {} deep", peek().line, kMaxDepth);
  deepest_ = std::max(deepest_, level);
}

Expression ExpressionParser::expression() {
  const int beside = std::exchange(deepest_, 0);
  descend();
  Expression result = atom();
  while (sees(".") || sees("(") || sees("[")) {
    reach(deepest_ + 1);  // All that was read so far sinks by a level.
    if (accept(".")) {
      result = wrap(Kind::kAttribute, expect(Token::Kind::kName), std::move(result));
    } else if (accept("(")) {
      result = call(std::move(result));
    } else {
      expect("[");
      result = subscript(std::move(result));
    }
  }
  ascend();
  reach(beside);
  return result;
}

Expression ExpressionParser::expressions() {
  Expression first = expression();
  if (!sees(",")) return first;
  Expression tuple = wrap(Kind::kTuple, "", std::move(first));
  while (accept(",") && !sees("=") && peek().kind != Token::Kind::kNewline) tuple.parts.push_back(expression());
  return tuple;
}

Expression ExpressionParser::atom() {
  if (peek().kind == Token::Kind::kString) return literal(expect(Token::Kind::kString));
  if (accept("-")) return number(true);
  if (peek().kind == Token::Kind::kNumber || sees("inf") || sees("nan")) return number(false);
  Expression group;
  if (accept("(")) {
    group.kind = Kind::kTuple;
    if (!sequence(")", group.parts) && group.parts.size() == 1) return std::move(group.parts[0]);
  } else if (accept("[")) {
    group.kind = Kind::kList;
    sequence("]", group.parts);
  } else if (accept("{")) {
    group.kind = Kind::kDict;
    while (!accept("}")) {
      group.parts.push_back(expression());
      expect(":");
      group.parts.push_back(expression());
      if (!sees("}")) expect(",");
    }
  } else {
    return name();
  }
  return group;
}

Expression ExpressionParser::number(bool negative) {
  const std::string text = (negative ? "-" : "") + peek().text;
  const std::optional<double> real = parse_whole<double>(text);
  if (!real && !text.ends_with('j')) throw unexpected();
  ++position_;
  // Only a complex number has a sign in its middle: 1.+2.j
  const bool has_two_parts = accept("+") || accept("-");
  if (has_two_parts) ++position_;
  if (has_two_parts || !real) return literal(make_object<Opaque>("a complex number"));
  const std::optional<int64_t> integer = parse_whole<int64_t>(text);
  return literal(integer ? Item(*integer) : Item(*real));
}

Expression ExpressionParser::name() {
  std::string text = expect(Token::Kind::kName);
  if (const auto local = locals_.find(text); local != locals_.end()) {
    return {.kind = Kind::kLocal, .name = text, .slot = local->second};
  }
  if (text == "None") return {};
  if (text == "True" || text == "False") return literal(text == "True");
  // What follows a constant's number is one of its attributes.
  while (!text.starts_with("CONSTANTS.") && accept(".")) text += "." + expect(Token::Kind::kName);
  return {Kind::kGlobal, std::move(text)};
}

Expression ExpressionParser::call(Expression callee) {
  std::vector<Expression> parts;
  sequence(")", parts, true);
  if (callee.kind == Kind::kGlobal) {
    if (std::optional<Expression> special = special_form(callee.name, parts)) {
      special->keyword.clear();  // It may be one of the arguments.
      return std::move(*special);
    }
    if (std::string op = operator_named(callee.name); !op.empty()) return {Kind::kOperator, op, std::move(parts)};
  }
  parts.insert(parts.begin(), std::move(callee));
  return {Kind::kCall, "", std::move(parts)};
}

Expression ExpressionParser::subscript(Expression base) {
  Expression whole = wrap(Kind::kSubscript, "", std::move(base));
  whole.parts.push_back(expression());
  if (accept(":")) {
    whole.kind = Kind::kOperator;
    whole.name = "aten::slice";
  } else if (!sees("]")) {
    expect(",");
  }
  sequence("]", whole.parts);
  return whole;
}

bool ExpressionParser::sequence(std::string_view closer, std::vector<Expression>& parts, bool allows_keywords) {
  bool comma = false;
  while (!accept(closer)) {
    std::string keyword;
    if (allows_keywords && sees("=", 1)) {
      keyword = expect(Token::Kind::kName);
      expect("=");
    }
    parts.emplace_back(expression()).keyword = std::move(keyword);
    comma = accept(",");
    if (!comma && !sees(closer)) throw unexpected();
  }
  return comma;
}

}  // namespace stretto::torch::script
