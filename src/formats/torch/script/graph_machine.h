// The machine that builds a graph: operators become nodes, and so do branches and loops where they can.
#pragma once

#include "base/error.h"
#include "formats/torch/script/aliases.h"
#include "formats/torch/script/machine.h"

namespace stretto::torch::script {

/// How much of the example a build assumes. Each serves fewer inputs than the one before, and more models.
enum class Strategy {
  kGeneral,       ///< Only what it must.
  kFixedNumbers,  ///< Also the values of the int, float and bool arguments and variables.
  kTraced,        ///< Also the way through every branch and loop.
};

/// Assuming more does not help against this.
class MissingOperator : public Error {
 public:
  explicit MissingOperator(const Error& error) : Error(error) {}
};

/// What every build of one model shares.
struct Resources {
  std::unordered_map<const Pickled*, Tensor> weights;
  CustomFactories custom;
  std::set<std::string> missing;  ///< Reported along with the first missing operator that a build meets.
};

class GraphMachine final : public Machine {
 public:
  /// While it lives, the machine works in that memory, and so in its graph.
  class Scope {
   public:
    Scope(GraphMachine& machine, Memory& memory) : machine_(machine), outer_(std::exchange(machine.memory_, &memory)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { machine_.memory_ = outer_; }

   private:
    GraphMachine& machine_;
    Memory* outer_;
  };

  GraphMachine(Builder& b, const Resources& resources, Strategy strategy)
      : resources_(resources), strategy_(strategy), root_(b) {}

  Memory& memory() const { return *memory_; }
  Builder& builder() const { return memory_->builder(); }
  Aliases& aliases() { return aliases_; }

  /// A tensor's value, or a number as a scalar.
  Value* read(const Item& item);
  /// A graph input that holds numbers. It is a constant where its value is assumed.
  Value* take_numbers(Value* input);
  /// Makes a saved tensor stand for a variable. This comes before the module is loaded.
  TensorRef replace_weight(const Pickled& tensor, Value* variable);

  /// The inputs that `take_numbers` has left open.
  const std::vector<std::string>& open_numbers() const { return open_numbers_; }
  /// Whether a stricter strategy would have built something else.
  bool has_left_open() const { return has_left_open_ || !open_numbers_.empty(); }

  Item apply(std::string_view name, Arguments& arguments) override;
  Item settle(const Item& number, std::string_view what) override;
  Item weight(const Pickled& tensor, const std::string& path) override;
  std::variant<Items, bool> branch(const OpenBranch& open) override;  // In branches.cc.
  std::optional<Items> loop(const OpenLoop& open) override;           // In loops.cc.

 private:
  /// Leaves the argument as ATen's operators take it.
  void prepare(Item& argument);
  /// `unbind`, `stack` and `cat` on lists whose length only a run can tell.
  std::optional<Item> apply_to_slices(std::string_view name, const Arguments& arguments);

  const Resources& resources_;
  Strategy strategy_;
  Memory root_;
  Memory* memory_ = &root_;
  Aliases aliases_;
  std::unordered_map<const Pickled*, TensorRef> replaced_;
  std::vector<std::string> open_numbers_;
  bool has_left_open_ = false;
};

/// The type of the value that `GraphMachine::read` gives. Throws an unsupported error for anything that has none.
Type type_of_leaf(const Item& item);
/// A value in place of one that no run reads.
Value* placeholder(Builder& b, Type type);

}  // namespace stretto::torch::script
