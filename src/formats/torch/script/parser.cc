// Parses statements, functions and classes.
#include <algorithm>
#include <set>

#include "formats/torch/script/expression_parser.h"

namespace stretto::torch::script {
namespace {

using Kind = Statement::Kind;
using TokenKind = Token::Kind;
using Slots = std::set<size_t>;

class Parser : ExpressionParser {
 public:
  explicit Parser(std::string_view source) : ExpressionParser(source) {}

  void file(const std::string& qualifier, Library& library) {
    while (!accept(TokenKind::kEnd)) {
      if (accept("class")) {
        const std::string name = qualifier + "." + expect(TokenKind::kName);
        library.classes[name] = class_body(name);
      } else if (accept("def")) {
        Function defined = function();
        const std::string name = qualifier + "." + defined.name;
        library.functions[name] = std::move(defined);
      } else {
        if (!accept("import")) {
          expect("op_version_set");
          expect("=");
        }
        expression();
        expect(TokenKind::kNewline);
      }
    }
  }

 private:
  void open_block() {
    expect(":");
    expect(TokenKind::kNewline);
    expect(TokenKind::kIndent);
  }

  Class class_body(const std::string& name) {
    Class type{name};
    if (accept("(")) {
      type.base = expect(TokenKind::kName);
      expect(")");
    }
    expect(":");
    expect(TokenKind::kNewline);
    if (!accept(TokenKind::kIndent)) return type;
    while (!accept(TokenKind::kDedent)) {
      if (accept("def")) {
        Function method = function();
        const std::string key = method.name;
        type.methods[key] = std::move(method);
      } else {
        if (!accept("pass")) member(type);
        expect(TokenKind::kNewline);
      }
    }
    return type;
  }

  // `name : type`, `name : Final[type] = value`, `name = value`, or `__annotations__["name"] = type`.
  void member(Class& type) {
    std::string name = expect(TokenKind::kName);
    if (accept("[")) {
      name = expect(TokenKind::kString);
      expect("]");
      expect("=");
      type.fields.emplace_back(std::move(name), expression());
      return;
    }
    Expression annotation = accept(":") ? expression() : Expression();
    if (accept("=")) {
      type.constants[name] = expression();
    } else {
      type.fields.emplace_back(std::move(name), std::move(annotation));
    }
  }

  Function function() {
    Function defined{expect(TokenKind::kName)};
    expect("(");
    while (!accept(")")) {
      Function::Parameter& parameter = defined.parameters.emplace_back();
      parameter.name = expect(TokenKind::kName);
      parameter.type = accept(":") ? expression() : Expression{Expression::Kind::kGlobal, "Tensor"};
      if (accept("=")) parameter.default_value = expression();
      if (!sees(")")) expect(",");
    }
    if (accept("->")) defined.result_type = expression();
    for (const Function::Parameter& parameter : defined.parameters) {
      if (!locals_.emplace(parameter.name, locals_.size()).second) throw unexpected();
    }
    Slots assigned;
    defined.result = function_body(defined.body, assigned);
    defined.slots = locals_.size();
    locals_.clear();
    return defined;
  }

  /// Gives what is returned.
  Expression function_body(Block& body, Slots& assigned) {
    open_block();
    statements(body, assigned);
    Expression result;
    if (accept("return")) {
      result = expressions();
      expect(TokenKind::kNewline);
    }
    expect(TokenKind::kDedent);
    return result;
  }

  Slots block(Block& body) {
    Slots assigned;
    open_block();
    statements(body, assigned);
    expect(TokenKind::kDedent);
    return assigned;
  }

  void statements(Block& body, Slots& assigned) {
    descend();
    while (peek().kind != TokenKind::kDedent && !sees("return")) {
      if (accept("pass")) {
        expect(TokenKind::kNewline);
      } else if (accept("def")) {
        forked_function(body, assigned);
      } else {
        body.push_back(accept("if")                   ? branch(assigned)
                       : sees("for") || sees("while") ? loop(assigned)
                       : accept("with")               ? with(assigned)
                                                      : assignment(assigned));
      }
    }
    ascend();
  }

  // It takes nothing and is forked on the next line, so it may run where it stands and be its own result.
  void forked_function(Block& body, Slots& assigned) {
    Expression name = variable(assigned);
    expect("(");
    expect(")");
    Expression result = function_body(body, assigned);
    body.push_back({Kind::kAssign, std::move(name), std::move(result)});
  }

  Statement branch(Slots& assigned) {
    const size_t earlier = locals_.size();
    Statement statement{Kind::kIf, {}, expression()};
    const Slots in_body = block(statement.body);
    const Slots in_otherwise = accept("else") ? block(statement.otherwise) : Slots();
    Slots either = in_body;
    either.insert(in_otherwise.begin(), in_otherwise.end());
    for (const size_t slot : either) {
      if (slot < earlier || (in_body.contains(slot) && in_otherwise.contains(slot))) statement.results.push_back(slot);
    }
    assigned.insert(statement.results.begin(), statement.results.end());
    return statement;
  }

  Statement loop(Slots& assigned) {
    const size_t earlier = locals_.size();
    Statement statement;
    if (accept("while")) {
      statement = {Kind::kWhile, {}, expression()};
    } else {
      Slots index;
      expect("for");
      statement = {Kind::kFor, variable(index)};
      for (const std::string_view word : {"in", "range", "("}) expect(word);
      statement.value = expression();
      expect(")");
    }
    for (const size_t slot : block(statement.body)) {
      if (slot < earlier) statement.results.push_back(slot);
    }
    assigned.insert(statement.results.begin(), statement.results.end());
    return statement;
  }

  Statement with(Slots& assigned) {
    Statement statement{Kind::kWith, {}, expression()};
    if (accept("as")) statement.target = variable(assigned);
    assigned.merge(block(statement.body));
    return statement;
  }

  Statement assignment(Slots& assigned) {
    Statement statement{.value = expressions()};
    if (accept(":")) expression();
    if (accept("=")) {
      statement.target = std::exchange(statement.value, expressions());
      declare(*statement.target, assigned);
    }
    expect(TokenKind::kNewline);
    return statement;
  }

  Expression variable(Slots& assigned) {
    Expression target{Expression::Kind::kGlobal, expect(TokenKind::kName)};
    declare(target, assigned);
    return target;
  }

  void declare(Expression& target, Slots& assigned) {
    using enum Expression::Kind;
    if (target.kind == kTuple) {
      for (Expression& part : target.parts) declare(part, assigned);
    } else if (target.kind == kGlobal || target.kind == kLocal) {
      target.kind = kLocal;
      target.slot = locals_.try_emplace(target.name, locals_.size()).first->second;
      assigned.insert(target.slot);
    } else if (target.kind != kAttribute) {
      throw invalid("line {}: only a variable or an attribute can be assigned to", peek().line);
    }
  }
};

}  // namespace

void parse_file(std::string_view source, const std::string& qualifier, Library& library) {
  Parser(source).file(qualifier, library);
}

}  // namespace stretto::torch::script
