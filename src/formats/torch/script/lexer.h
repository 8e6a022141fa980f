// Splits the Python subset in which TorchScript is saved into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stretto::torch::script {

struct Token {
  enum class Kind { kName, kNumber, kString, kSymbol, kNewline, kIndent, kDedent, kEnd };

  Kind kind;
  std::string text;  ///< A string's is without its quotes and escapes.
  int64_t line;
};

/// The last token is kEnd. Every kIndent has its kDedent.
std::vector<Token> tokenize(std::string_view source);

}  // namespace stretto::torch::script
