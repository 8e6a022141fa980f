// Walks the code of an archive, on a machine.
#pragma once

#include <span>

#include "formats/torch/script/machine.h"
#include "formats/torch/script/syntax.h"

namespace stretto::torch::script {

class Interpreter {
 public:
  /// `version` is that of the archive's format.
  Interpreter(Machine& machine, const Library& library, int64_t version)
      : m_(machine), library_(library), version_(version) {}

  /// The value of the next CONSTANTS.cN.
  void add_constant(Item value) { constants_.push_back(std::move(value)); }

  /// A method's first argument is its object.
  Item call(const Function& function, Arguments arguments);
  Item call_method(const Item& object, std::string_view method, Arguments arguments);
  /// An expression outside any function, such as a default value.
  Item evaluate(const Expression& expression);

 private:
  struct Frame {
    Items locals;
    std::string_view place;

    Items gather(const std::vector<size_t>& slots) const;
    void scatter(const std::vector<size_t>& slots, const Items& values);
  };

  // In statements.cc.
  void execute(const Block& block, Frame& frame);
  void assign(const Expression& target, const Item& value, Frame& frame);
  void unpack(const std::vector<Expression>& targets, const Item& value, Frame& frame);
  void branch(const Statement& statement, Frame& frame);
  void loop(const Statement& statement, Frame& frame);
  /// Hands the iterations from `first` on to the machine. Returns whether it took them.
  bool hand_over(const Statement& statement, const Item& count, int64_t first, Frame& frame);
  void with(const Statement& statement, Frame& frame);

  // In expressions.cc.
  Item evaluate(const Expression& expression, Frame& frame);
  Arguments evaluate_all(std::span<const Expression> expressions, Frame& frame);
  Item global(const std::string& name) const;
  Item attribute(const Item& object, const std::string& name);
  Item call_operator(std::string_view name, std::span<const Expression> operands, Frame& frame);
  Item call_expression(const Expression& expression, Frame& frame);
  Item make_dict(const Items& keys_and_values);

  Machine& m_;
  const Library& library_;
  int64_t version_;
  Items constants_;
};

/// A tuple with the fields of a NamedTuple class.
Item make_named_tuple(const Class& type, Items items);

/// `isinstance`, as a bool that may not be known.
Item is_instance(Machine& m, const Item& value, const Expression& type);

/// Restates a call in a file of an older format version, so that today's operator gives what that one's did.
void upgrade(std::string_view name, Arguments& arguments, int64_t version);

}  // namespace stretto::torch::script
