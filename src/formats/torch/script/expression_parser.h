// Parses expressions, and gives the parser of statements its place in the tokens.
#pragma once

#include "base/error.h"
#include "formats/torch/script/lexer.h"
#include "formats/torch/script/syntax.h"

namespace stretto::torch::script {

class ExpressionParser {
 protected:
  explicit ExpressionParser(std::string_view source) : tokens_(tokenize(source)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  /// Whether a token is this symbol or keyword.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  bool accept(Token::Kind kind);
  void expect(std::string_view text);
  std::string expect(Token::Kind kind);
  Error unexpected() const;

  Expression expression();
  /// One expression, or a tuple of several without parentheses.
  Expression expressions();

  /// Syntax trees are walked and freed by recursion, so each of their levels is counted.
  void descend();
  void ascend() { --depth_; }

  /// The slots of the current function's variables, numbered in the order of their first assignment.
  std::map<std::string, size_t, std::less<>> locals_;

 private:
  Expression atom();
  Expression number(bool negative);
  Expression name();
  Expression call(Expression callee);
  Expression subscript(Expression base);
  /// Reads up to and including `closer`. Returns whether a comma came last.
  bool sequence(std::string_view closer, std::vector<Expression>& parts, bool allows_keywords = false);
  void reach(int level);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
  int deepest_ = 0;  ///< The level of the deepest leaf of the expression that is being read.
};

}  // namespace stretto::torch::script
