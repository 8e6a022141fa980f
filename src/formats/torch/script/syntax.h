// The code of a TorchScript archive, parsed.
//
// PyTorch saves its own graph in Python's syntax, not the author's source. So there are no infix operators, and no
// `break`, `continue` or early `return`: those have become flags that plain branches test.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/torch/aten/item.h"

namespace stretto::torch::script {

/// A type is an expression too: a global, or a subscript of one.
struct Expression {
  enum class Kind {
    kLiteral,     ///< `literal`.
    kLocal,       ///< The variable in `slot`.
    kGlobal,      ///< `name`: "__torch__.net.Block", "CONSTANTS.c0", "Tensor".
    kAttribute,   ///< parts[0].name
    kSubscript,   ///< parts[0][parts[1], ...]
    kOperator,    ///< The operator `name`, such as "aten::add", on the parts.
    kCall,        ///< parts[0](parts[1], ...)
    kIsInstance,  ///< isinstance(parts[0], parts[1])
    kTuple,
    kList,
    kDict,  ///< The parts are keys and values in turn.
  };

  Kind kind = Kind::kLiteral;
  std::string name;
  std::vector<Expression> parts;
  Item literal;
  size_t slot = 0;
  std::string keyword;  ///< For an argument that is passed by name.

  /// Of a type: "List" for List[int], and "int" for int.
  std::string_view type_name() const { return kind == Kind::kSubscript ? parts[0].name : name; }
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind {
    kAssign,  ///< target = value
    kIf,      ///< if value: body, else: otherwise
    kFor,     ///< for target in range(value): body
    kWhile,   ///< while value: body
    kWith,    ///< with value as target: body
  };

  Kind kind = Kind::kAssign;
  std::optional<Expression> target;
  Expression value;
  Block body;
  Block otherwise;
  /// The slots that a branch or a loop may assign and that outlive it.
  std::vector<size_t> results;
};

struct Function {
  struct Parameter {
    std::string name;
    Expression type;
    std::optional<Expression> default_value;
  };

  std::string name;
  std::vector<Parameter> parameters;  ///< They take the first slots.
  size_t slots = 0;
  Block body;
  Expression result;
  Expression result_type;
};

struct Class {
  std::string name;                                          ///< Qualified.
  std::string base;                                          ///< "Module", "NamedTuple", "Enum", or nothing.
  std::vector<std::pair<std::string, Expression>> fields;    ///< With their types.
  std::map<std::string, Expression, std::less<>> constants;  ///< An enum's members too.
  std::map<std::string, Function, std::less<>> methods;

  const Function* find_method(std::string_view method) const {
    const auto found = methods.find(method);
    return found != methods.end() ? &found->second : nullptr;
  }
};

/// Definitions by their qualified names.
struct Library {
  std::map<std::string, Class, std::less<>> classes;
  std::map<std::string, Function, std::less<>> functions;

  const Class* find_class(std::string_view name) const {
    const auto found = classes.find(name);
    return found != classes.end() ? &found->second : nullptr;
  }
};

/// Adds the definitions of one file, whose names begin with `qualifier`.
void parse_file(std::string_view source, const std::string& qualifier, Library& library);

}  // namespace stretto::torch::script
